#!/usr/bin/env bash
# Train a batch through a private one-node SLURM that listens on loopback, and verify the database.
#
#   tests/synthesis/slurm.sh [SPEC [OPTIONS...]]
#
# Needs root, Debian's slurm-wlm, and `intervalq` with the jobqueue extra on the PATH. It uses its own configuration,
# ports and MUNGE key in a temporary folder, and stops its daemons when it ends.
set -euo pipefail
[ $# -gt 0 ] || set -- b747 --experiments 10

host=$(hostname -s)
if ! getent ahostsv4 "$host" | head -n 1 | grep -q '^127\.'; then
  echo "SLURM listens on the address of '$host', which is not loopback. Map it to 127.0.0.1 in /etc/hosts." >&2
  exit 1
fi

work=$(mktemp -d)
chmod 755 "$work"
daemons=()
finish() {
  timeout 10 scancel --me 2>/dev/null || true
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
}
export SLURM_CONF=$work/slurm.conf
trap finish EXIT

cat > "$SLURM_CONF" <<CONF
ClusterName=intervalq
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$work/munge.socket
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
JobCompType=jobcomp/filetxt
JobCompLoc=$work/jobs.txt
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 State=UNKNOWN
PartitionName=test Nodes=$host Default=YES MaxTime=INFINITE State=UP
CONF

await() {
  for _ in $(seq 100); do "$@" && return; sleep 0.3; done
  echo "SLURM did not start:" >&2
  tail -n 20 "$work"/*.log >&2
  exit 1
}
node_is_idle() { [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; }
jobs_have_ended() { [ -z "$(squeue --noheader)" ]; }

mkdir "$work/state" "$work/spool"
mungekey --create --keyfile "$work/munge.key"
munged --foreground --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munge.pid" \
  --seed-file "$work/munge.seed" 2> "$work/munged.log" &
daemons+=($!)
await test -S "$work/munge.socket"
slurmctld -D 2> "$work/slurmctld.log" &
daemons+=($!)
slurmd -D 2> "$work/slurmd.log" &
daemons+=($!)
await node_is_idle

intervalq synthesize "$@" --output "$work/slurm.h5" --jobqueue slurm --workers 2 --wait 120 \
  --job queue=test --job walltime=00:30:00 --job interface=lo --job "log_directory=$work" \
  --job "worker_extra_args=[--dashboard-address, '127.0.0.1:0']"
intervalq verify "$work/slurm.h5"
await jobs_have_ended
echo "SLURM's record of the jobs:"
cut -d ' ' -f 1,4,5 "$work/jobs.txt" | grep dask-worker
