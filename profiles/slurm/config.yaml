# Set your account, your partitions and the GPU count in the lines marked "<-".
executor: slurm
jobs: 32
latency-wait: 60
retries: 2  # training goes on from its checkpoint, and each attempt gets more memory
default-resources:
  # slurm_account: my-account  # <-
  # slurm_partition: cpu  # <-
  mem_mb: 32000 * attempt
  runtime: 240  # minutes
set-resources:
  train_job: &gpu
    # slurm_partition: gpu  # <-
    gpu: 1  # <-
    nodes: 1
    cpus_per_gpu: &gpu_threads 8
    mem_mb_per_cpu: 6000 * attempt
    runtime: 1440
    # For 2 nodes of 4 GPUs, replace gpu and nodes with these lines. gpu counts a job's GPUs, gres a node's.
    # gres: gpu:4
    # nodes: 2
    # tasks_per_node: 4
    # mpi: srun
  evaluate_job: *gpu
  evaluate_tta_job: *gpu
  submission_job: *gpu
  predict_job:  # each job labels its share of the files on one GPU; without the lines on GPUs, on CPUs
    # slurm_partition: gpu  # <-
    gpu: 1
    cpus_per_gpu: *gpu_threads
    runtime: 1440
set-threads:
  ingest_job: &cpu_threads 16
  voxelize_job: *cpu_threads
  range_images_job: *cpu_threads
  correspondences_job: *cpu_threads
  neighbors_job: *cpu_threads
  serialize_job: *cpu_threads
  sampling_job: *cpu_threads
  patches_job: *cpu_threads
  image_features_job: *cpu_threads
  train_job: *gpu_threads
  evaluate_job: *gpu_threads
  evaluate_tta_job: *gpu_threads
  submission_job: *gpu_threads
  predict_job: *gpu_threads
