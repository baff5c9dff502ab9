# From the top of the repository:  docker build -f deploy/Dockerfile -t wadmm .
FROM python:3.12-slim

# The MPI operator reaches its workers by ssh. Debian drops old versions, so this one cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*

COPY pyproject.toml README.md LICENSE /src/
COPY wadmm /src/wadmm
RUN pip install --no-cache-dir "/src[mpich,nifti]" \
    && useradd --create-home --uid 1000 --password '*' wadmm \
    && install -d -o wadmm /work \
    && printf '%s\n' 'Port 2222' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' 'ConnectionAttempts 30' \
        > /etc/ssh/ssh_config.d/mpi.conf \
    && printf '%s\n' 'Port 2222' 'HostKey /home/wadmm/.ssh/id_rsa' 'PidFile none' 'StrictModes no' \
        'PasswordAuthentication no' > /home/wadmm/sshd_config

USER 1000
WORKDIR /work
CMD ["wadmm", "--help"]
