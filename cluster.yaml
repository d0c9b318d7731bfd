# A small head, and one 8-GPU worker that runs only while there is work. See docs/clusters.md.
cluster_name: yelp-ray
max_workers: 1
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: true
  security_group:
    GroupName: yelp-ray
    # Ray adds a rule that lets the nodes reach each other. Narrow this one to your own addresses.
    IpPermissions:
      - {IpProtocol: tcp, FromPort: 22, ToPort: 22, IpRanges: [{CidrIp: 0.0.0.0/0}]}

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4}
    node_config:
      InstanceType: m7i.xlarge
      # Ubuntu 24.04 with an NVIDIA driver. Put the AMI's id here to pin it.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 1
    # yelp-ray plans from these numbers before the node has started. They give each GPU 23 CPUs to decode.
    resources: {CPU: 192, GPU: 8}
    node_config:
      InstanceType: g6.48xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      # The profile that Ray creates for the head. One that reaches only your bucket is better.
      IamInstanceProfile: {Name: ray-autoscaler-v1}

file_mounts:
  ~/yelp-ray: .
  ~/.ray/auth_token: ~/.ray/auth_token
rsync_exclude: ["**/.git"]
rsync_filter: [.gitignore]

setup_commands:
  - sudo apt-get update -q && sudo apt-get install -qy python3-venv
  - python3 -m venv ~/venv && ~/venv/bin/pip install -q --constraint ~/yelp-ray/constraints.txt ~/yelp-ray boto3
  - grep -q yelp-ray ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH RAY_ADDRESS=auto RAY_AUTH_MODE=token AWS_REGION=us-east-1 # yelp-ray' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --head --port=6379 --object-manager-port=8076 --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
