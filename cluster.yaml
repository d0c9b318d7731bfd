# A small head, and one 8-GPU worker that runs only while there is work.
# docs/clusters.md has the roles and the quota that it needs, and what it costs.
cluster_name: yelp-ray  # the policies in workflows/iam/ cover the cluster of this name
max_workers: 1
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  # A stopped node can restart only in its own zone. A new one tries every zone.
  cache_stopped_nodes: false
  # If this group has no rules yet, Ray opens SSH to the world, and `IpPermissions` can only add to that.
  # To narrow SSH, create the group first, as docs/clusters.md shows.
  security_group: {GroupName: yelp-ray}

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4}
    node_config:
      InstanceType: m7i.xlarge
      # Ubuntu 24.04 with an NVIDIA driver. Put the AMI's id here to pin it.
      ImageId: &image
        resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, DeleteOnTermination: true}}
      IamInstanceProfile: {Name: yelp-ray-head}
  gpu:
    min_workers: 0
    max_workers: 1
    # yelp-ray plans from these numbers before the node has started. They give each GPU 23 CPUs to decode.
    resources: {CPU: 192, GPU: 8}
    node_config:
      InstanceType: g6.48xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: yelp-ray-worker}

file_mounts:
  ~/yelp-ray: .
  ~/.ray/auth_token: ~/.ray/auth_token
rsync_exclude: ["**/.git"]
rsync_filter: [.gitignore]

setup_commands:
  # Ubuntu's own updates may hold apt's locks on a node that has just booted.
  - >-
    for attempt in $(seq 30); do
    sudo apt-get update -q && sudo DEBIAN_FRONTEND=noninteractive apt-get install -qy python3-venv && break;
    sleep 10; done
  - python3 -m venv ~/venv && ~/venv/bin/pip install -q --constraint ~/yelp-ray/constraints.txt ~/yelp-ray boto3
  - >-
    grep -q yelp-ray ~/.bashrc ||
    echo 'export PATH=~/venv/bin:$PATH RAY_ADDRESS=auto RAY_AUTH_MODE=token # yelp-ray' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_AUTH_MODE=token ray start --head --port=6379 --object-manager-port=8076
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
