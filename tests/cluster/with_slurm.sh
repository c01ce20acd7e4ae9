#!/usr/bin/env bash
# `unshare --net --mount with_slurm.sh STATE_FOLDER COMMAND...` runs COMMAND beside a Slurm of one node.
set -euo pipefail
state=$1 host=$(hostname -s)
shift

ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with only 127.0.0.1, getaddrinfo finds no address
mkdir "$state/controller" "$state/node"
for number in 0 1 2 3; do mknod "$state/gpu$number" c 1 3; done  # GPUs in name only
echo "Name=gpu File=$state/gpu[0-3]" >"$state/gres.conf"
cat >"$state/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPidFile=$state/controller.pid
StateSaveLocation=$state/controller
SlurmdPidFile=$state/node.pid
SlurmdSpoolDir=$state/node
SlurmdParameters=config_overrides
AuthInfo=socket=$state/munge.socket
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=64 RealMemory=512000 Gres=gpu:4
PartitionName=all Nodes=$host Default=YES
CONF
mount --bind "$state" /etc/slurm  # the executor removes SLURM_CONF from its jobs

trap 'kill $(jobs -p); wait' EXIT
mungekey --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
  --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" &>"$state/munge.log" &
timeout 10 sh -c 'until [ -S "$0" ]; do sleep 0.1; done' "$state/munge.socket"
slurmctld -D &>"$state/controller.log" &
slurmd -D &>"$state/node.log" &
timeout 60 sh -c 'until sinfo --noheader 2>/dev/null | grep -q idle; do sleep 0.3; done'
"$@"
