# The nightly and the weekly job on KubeRay: kubectl apply -f workflows/kubernetes.yaml
# A plain CronJob creates a RayJob and waits for it, because RayCronJob cannot forbid overlapping runs.
# docs/clusters.md has the versions of KubeRay and of the NVIDIA driver that it needs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: yelp-ray-nightly
data:
  rayjob.yaml: |
    apiVersion: ray.io/v1
    kind: RayJob
    metadata:
      generateName: yelp-ray-nightly-
      # The night's Job owns the RayJob, so the CronJob's history limits delete both.
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: "@JOB_NAME@", uid: "@JOB_UID@"}]
    spec:
      entrypoint: python workflows/nightly.py s3://my-bucket/yelp --store s3://my-bucket/store
      shutdownAfterJobFinishes: true
      activeDeadlineSeconds: 21600
      rayClusterSpec:
        rayVersion: "2.61.0"
        authOptions: {mode: token}
        headGroupSpec:
          rayStartParams: {}
          template:
            spec:
              containers:
                - name: ray
                  image: yelp-ray:0.2.0
                  envFrom: [{secretRef: {name: yelp-ray-aws}}]
                  resources: {limits: {cpu: 4, memory: 16Gi}}
        workerGroupSpecs:
          # KubeRay starts the job once this worker is up, so the plan sees its GPU.
          - groupName: gpu
            replicas: 1
            minReplicas: 1
            maxReplicas: 1
            rayStartParams: {}
            template:
              spec:
                containers:
                  - name: ray
                    image: yelp-ray:0.2.0
                    envFrom: [{secretRef: {name: yelp-ray-aws}}]
                    resources: {limits: {cpu: 14, memory: 48Gi, nvidia.com/gpu: 1}}
  submit.sh: |
    sed "s/@JOB_NAME@/$JOB_NAME/; s/@JOB_UID@/$JOB_UID/; $EDIT" /config/rayjob.yaml > /tmp/rayjob.yaml
    job=$(kubectl create -f /tmp/rayjob.yaml -o name)
    while sleep 30; do
      case $(kubectl get "$job" -o 'jsonpath={.status.jobDeploymentStatus}/{.status.jobStatus}') in
        Complete/SUCCEEDED) exit 0 ;;
        Complete/* | *Failed/*) exit 1 ;;
      esac
    done
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: yelp-ray-nightly
spec:
  schedule: "15 2 * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 22200
      template:
        spec:
          serviceAccountName: yelp-ray-nightly
          restartPolicy: Never
          volumes: [{name: rayjob, configMap: {name: yelp-ray-nightly}}]
          containers:
            - name: submit
              image: alpine/k8s:1.31.1
              volumeMounts: [{name: rayjob, mountPath: /config}]
              env:
                - name: JOB_NAME
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
                - name: JOB_UID
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}}
              command: [sh, -e, /config/submit.sh]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: yelp-ray-weekly
spec:
  schedule: "15 4 * * 0"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 22200
      template:
        spec:
          serviceAccountName: yelp-ray-nightly
          restartPolicy: Never
          volumes: [{name: rayjob, configMap: {name: yelp-ray-nightly}}]
          containers:
            - name: submit
              image: alpine/k8s:1.31.1
              volumeMounts: [{name: rayjob, mountPath: /config}]
              env:
                - name: JOB_NAME
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
                - name: JOB_UID
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}}
                - name: EDIT
                  value: s/nightly.py [^ ]*/weekly.py/
              command: [sh, -e, /config/submit.sh]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yelp-ray-nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yelp-ray-nightly
rules:
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [create, get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yelp-ray-nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: yelp-ray-nightly}
subjects:
  - {kind: ServiceAccount, name: yelp-ray-nightly}
