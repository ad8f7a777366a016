name: tailfocus

x-job: &job
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      EXTRAS: ${EXTRAS:-}
  user: ${HOST_USER:-1000:1000}
  shm_size: 1gb  # NCCL needs more than Docker's 64 MB
  stop_grace_period: 70s  # a stopped run gives W&B 60 seconds to upload
  volumes:  # relative to this file; `make docker-train` makes DATA absolute
    - ${DATA:-../data}:/data
    - ../runs:/app/runs
  environment:  # passed on from the shell where set, and stored nowhere
    - WANDB_API_KEY
    - WANDB_BASE_URL
    - WANDB_ENTITY
    - WANDB_MODE
    - WANDB_PROJECT

x-gpus: &gpus
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: all
          capabilities: [gpu]

services:
  gpu:
    <<: *job
    deploy: *gpus
    entrypoint: [python, train.py, folder=named, trainer.accelerator=gpu]
  cpu:
    <<: *job
    entrypoint: [python, train.py, folder=named, trainer.accelerator=cpu]
  agent:
    <<: *job
    deploy: *gpus
    init: true  # between trials the agent has no handler for SIGTERM, so as process 1 it would ignore it
    entrypoint: [wandb, agent, --forward-signals]
