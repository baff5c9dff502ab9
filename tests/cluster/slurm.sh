#!/usr/bin/env bash
# Run a command against a throw-away Slurm of one node, which has only a loopback network. It needs root.
set -euo pipefail
if [ -z "${SLURM_SANDBOX:-}" ]; then
    SLURM_SANDBOX=1 exec unshare --net "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm cannot look up a host that has only 127.0.0.1

folder=$(mktemp -d /tmp/slurm.XXXXXX)
node=$(hostname -s)
daemons=()
trap 'timeout 5 scancel --me || true; sleep 1; kill "${daemons[@]}"; wait; rm -rf "$folder"' EXIT
chmod 755 "$folder"
mkdir "$folder/state" "$folder/spool"
(umask 077 && head -c 128 /dev/urandom > "$folder/munge.key")

export SLURM_CONF=$folder/slurm.conf
echo CgroupPlugin=cgroup/v1 > "$folder/cgroup.conf"
cat > "$SLURM_CONF" <<END
ClusterName=wadmm
SlurmctldHost=$node(127.0.0.1)
NodeName=$node NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
ReturnToService=2
MailProg=/bin/true
END

munged --foreground --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed" &> "$folder/munged.log" &
daemons+=($!)
for _ in {1..50}; do [ -S "$folder/munge.socket" ] && break; sleep 0.1; done
for daemon in slurmctld slurmd; do
    "$daemon" -D &> "$folder/$daemon.log" &
    daemons+=($!)
done
for _ in {1..40}; do
    if [ "$(timeout 2 sinfo --noheader --format=%t 2> /dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 0.25
done
tail "$folder"/*.log >&2
exit 1
