# A Ray cluster on EC2: a head on demand, and spot workers. It needs boto3 here. From the root of the checkout:
#
#   ray up deploy/aws.yaml
#   ray submit deploy/aws.yaml ingest.py -- --source s3://bucket/tfrecords/ --destination s3://bucket/parquet/
#   ray down deploy/aws.yaml
#
# First create the two instance profiles below; docs/reference/cluster.md lists their permissions.
cluster_name: ingest
max_workers: 4

provider:
  type: aws
  region: us-east-1 # That of your buckets.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # With no CPUs to offer, it gets no actors, and is left to the driver.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: ingest-head}
      ImageId: &ubuntu resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 50, VolumeType: gp3}}
  spot:
    # ingest's actors reserve no CPUs, so they never make a cluster grow: min_workers is its size.
    min_workers: 4
    max_workers: 4
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: ingest-worker}
      ImageId: *ubuntu
      BlockDeviceMappings: *disk

# Not at ~/ingest, which `import ingest` would find in place of the package.
file_mounts:
  ~/ingest-configs: configs
  ~/ingest-source/ingest: ingest
  ~/ingest-source/deploy/setup.sh: deploy/setup.sh
  ~/ingest-source/CMakeLists.txt: CMakeLists.txt
  ~/ingest-source/LICENSE: LICENSE
  ~/ingest-source/README.md: README.md
  ~/ingest-source/constraints.txt: constraints.txt
  ~/ingest-source/pyproject.toml: pyproject.toml
rsync_exclude: ["**/__pycache__"]

initialization_commands:
  - cloud-init status --wait || true
  - sudo apt-get update -q && sudo apt-get -o DPkg::Lock::Timeout=300 install -qy g++ python3-dev python3-venv
setup_commands:
  - bash ~/ingest-source/deploy/setup.sh 'ray[default]' boto3
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
