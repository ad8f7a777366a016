#!/usr/bin/env bash
# Runs a command beside a real Slurm cluster of one node. Needs root, and Debian's slurm-wlm, munge and iproute2.
#
#   sudo slurm/cluster.sh srun hostname
#
# The cluster has a network of its own, with nothing but loopback, so it meets no other cluster. It also has its own
# process ids, so the kernel ends every daemon and job when this script ends.
set -euo pipefail

if [ $$ != 1 ]; then
  exec unshare --net --uts --pid --mount-proc --fork --kill-child "$0" "$@"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM  # process 1 ignores a signal that it doesn't handle

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with only 127.0.0.1, glibc tells Slurm that there is no network

# munge vouches for users.
chmod 755 "$work"
mungekey --create --keyfile "$work/munge.key"
munged --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munged.pid" \
  --log-file "$work/munged.log" --seed-file "$work/munged.seed"

export SLURM_CONF=$work/slurm.conf
mkdir "$work/state" "$work/spool"
cat >"$SLURM_CONF" <<EOF
ClusterName=loopback
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log

# A requeued job waits until its credential has expired: by default two minutes.
AuthInfo=socket=$work/munge.socket,cred_expire=10
# The seconds between SIGTERM and SIGKILL.
KillWait=5

# No cgroups, MPI or mail.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true

# The node claims what two jobs of conf/launcher/slurm.yaml ask for, whatever the machine has.
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1024
NodeName=localhost CPUs=8 RealMemory=32768

# A job in "urgent" pre-empts those in "main".
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=main Nodes=localhost PriorityTier=1 Default=YES
PartitionName=urgent Nodes=localhost PriorityTier=2
EOF
slurmctld
slurmd

for _ in $(seq 60); do
  if [ "$(sinfo --noheader --partition main --format %t)" = idle ]; then
    "$@"
    exit
  fi
  sleep 0.5
done
echo "The cluster did not start:" >&2
tail "$work"/*.log >&2
exit 1
