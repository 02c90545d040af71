# One conversion on Kubernetes, with the KubeRay operator. docs/guides/clusters.md shows how to build the image.
#
#   kubectl apply -f deploy/kuberay.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: convert
spec:
  entrypoint: ingest convert s3://bucket/tfrecords/ s3://bucket/parquet/ --engine ray
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      # With no CPUs to offer, it gets no actors, and is left to the driver.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - {name: head, image: REGISTRY/ingest:TAG, resources: {limits: {cpu: 2, memory: 8Gi}}}
    workerGroupSpecs:
      - groupName: workers
        # ingest's actors reserve no CPUs, so they never make a cluster grow.
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - {name: worker, image: REGISTRY/ingest:TAG, resources: {limits: {cpu: 16, memory: 32Gi}}}
