#!/usr/bin/env bash
# Train a batch through a private one-node SLURM that listens on loopback, and verify the database.
# The one job has two workers and uses TLS. It is killed on the way, so the batch ends only if it is replaced.
#
#   tests/synthesis/slurm.sh [SPEC [OPTIONS...]]
#
# Needs root, Debian's slurm-wlm, and `intervalq` with the jobqueue extra on the PATH. It uses its own configuration,
# ports and MUNGE key in a temporary folder, and stops its daemons when it ends. A batch of your own must last long
# enough to be interrupted.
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
  [ -z "${client:-}" ] || kill "$client" 2>/dev/null || true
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

fail() {
  tail -n 20 "$work"/*.log "$work"/*.err >&2 || true
  echo "FAILED: $1" >&2
  exit 1
}
await() {
  for _ in $(seq 200); do "$@" && return; sleep 0.3; done
  fail "waited a minute for: $*"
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

batch=(intervalq synthesize "$@" --output "$work/slurm.h5" --jobqueue slurm --workers 1 --wait 120
  --job cores=2 --job walltime=00:30:00 --job interface=lo --job "log_directory=$work")

"${batch[@]}" --job queue=absent 2> "$work/refusal.log" && fail "a queue that does not exist was accepted"
grep 'invalid partition' "$work/refusal.log" || fail "SLURM's refusal was not shown"
grep -q Traceback "$work/refusal.log" && fail "the refusal ended in a traceback"

"${batch[@]}" --job queue=test &
client=$!
until compgen -G "$work/slurm.h5.parts/*.h5" > /dev/null; do
  kill -0 "$client" 2>/dev/null || fail "the batch ended before its job could be killed"
  sleep 0.1
done
read -r job cores < <(squeue --noheader --format='%i %C')
[ "$cores" = 2 ] || fail "the job has $cores cores"
grep -q 'Registered to: *tls://' "$work/dask-worker-$job.err" || fail "the workers do not use TLS"
[ "$(stat --format=%a "$work"/.intervalq-keys-*)" = 700 ] || fail "others can read the keys"
scancel "$job"  # SIGTERM and then SIGKILL, as at the wall time.
wait "$client" || fail "the batch did not finish"
client=

intervalq verify "$work/slurm.h5"
await jobs_have_ended
compgen -G "$work/.intervalq-keys-*" && fail "the keys were left behind"
echo "SLURM's record of the jobs:"
cut -d ' ' -f 1,4,5 "$work/jobs.txt" | grep dask-worker
[ "$(grep -c dask-worker "$work/jobs.txt")" = 2 ] || fail "one job should have replaced the one that was killed"
echo PASSED
