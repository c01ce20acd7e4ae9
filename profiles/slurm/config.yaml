# Set your account and partitions here.
executor: slurm
jobs: 16
latency-wait: 60
default-resources:
  mem_mb: 16000
  runtime: 240
  # slurm_account: my-account
  # slurm_partition: cpu
set-threads:
  ingest_job: 16
  voxelize_job: 16
  range_images_job: 16
  correspondences_job: 16
  neighbors_job: 16
  serialize_job: 16
  sampling_job: 16
  train_job: 8
  evaluate_job: 8
  evaluate_tta_job: 8
  submission_job: 8
set-resources:
  train_job:
    gpu: 1
    mem_mb: 48000
    runtime: 1440
    # slurm_partition: gpu
  evaluate_job: &labelling
    gpu: 1
    # slurm_partition: gpu
  evaluate_tta_job: *labelling
  submission_job: *labelling
