# For the Kubeflow MPI operator. Set the image to one built from the Dockerfile, and put problem.toml on the
# volume claim wadmm-work, which every pod must be able to write to. A retry resumes from the checkpoint.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: wadmm
spec:
  mpiImplementation: MPICH
  launcherCreationPolicy: WaitForWorkersReady
  slotsPerWorker: 2
  sshAuthMountPath: /home/wadmm/.ssh
  runPolicy:
    backoffLimit: 6
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          securityContext: &user
            runAsUser: 1000
          volumes: &volumes
            - name: work
              persistentVolumeClaim:
                claimName: wadmm-work
          containers:
            - name: launcher
              image: &image wadmm:latest
              volumeMounts: &mounts
                - name: work
                  mountPath: /work
              command: [mpiexec, -n, "4", wadmm]
              args: [run, /work/problem.toml, -o, /work/result.h5, --checkpoint, /work/result.h5.checkpoint]
    Worker:
      replicas: 2
      template:
        spec:
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              volumeMounts: *mounts
              command: [/usr/sbin/sshd, -De, -f, /home/wadmm/sshd_config]
              readinessProbe:
                tcpSocket:
                  port: 2222
              resources:
                limits:
                  cpu: 2
                  memory: 4Gi
