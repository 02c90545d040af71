# A Ray cluster on machines that you reach by ssh. From the root of the checkout:
#
#   ray up deploy/cluster.yaml
#   ray submit deploy/cluster.yaml ingest.py
#   ray down deploy/cluster.yaml
#
# Set ssh_user to your login. As it stands, the cluster is this machine alone. See docs/reference/cluster.md.
cluster_name: ingest

provider:
  type: local
  head_ip: 127.0.0.1
  worker_ips: []

auth:
  ssh_user: ubuntu
  # The head needs it to reach the workers. With no workers, ssh's own default keys will do.
  # ssh_private_key: ~/.ssh/id_ed25519

# Not at ~/ingest, which `import ingest` would find in place of the package.
file_mounts:
  ~/ingest-configs: configs
  ~/ingest-source/ingest: ingest
  ~/ingest-source/deploy/setup.sh: deploy/setup.sh
  ~/ingest-source/examples/make_sample.py: examples/make_sample.py
  ~/ingest-source/CMakeLists.txt: CMakeLists.txt
  ~/ingest-source/LICENSE: LICENSE
  ~/ingest-source/README.md: README.md
  ~/ingest-source/constraints.txt: constraints.txt
  ~/ingest-source/pyproject.toml: pyproject.toml
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - bash ~/ingest-source/deploy/setup.sh 'ray[default]'
head_setup_commands:
  - test -d ~/ingest-data/sample || python ~/ingest-source/examples/make_sample.py ~/ingest-data/sample
worker_setup_commands: []

# Each node takes the address at which ssh reached it. The newer autoscaler starts no workers with this provider.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --disable-usage-stats
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
