#!/bin/sh
# Installs the real servers that the tests run, where it may: as root on Debian or Ubuntu, and only where
# no init system would start them. --force overrides the last condition. --guest adds what QEMU tests need.
# A test whose server is missing is skipped by name.
set -eu

packages="openssh-server openssh-client sudo openssl netcat-openbsd procps cron etcd-server collectd-core python3-yaml
    libmicrohttpd12 libprotobuf-c1 prometheus ansible-core chromium fonts-dejavu-core fonts-liberation poppler-utils"
guest_packages="qemu-system-x86 qemu-utils mmdebstrap e2fsprogs buildah busybox-static"
case " $* " in *" --guest "*) packages="$packages $guest_packages" ;; esac
may_install=$([ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && echo yes || true)
case " $* " in *" --force "*) ;; *) [ ! -d /run/systemd/system ] || may_install= ;; esac

if [ -n "$may_install" ]; then
    missing=
    for package in $packages; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
    done
    if [ -n "$missing" ]; then
        apt-get update -qq
        # collectd only recommends the library that its Python plugin needs.
        python=$(apt-cache depends python3 | sed -n 's/.*Depends: \(python3\.[0-9]*\)$/lib\1/p' | head -n 1)
        # shellcheck disable=SC2086
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing $python >/dev/null
    fi
fi

cache=${CPUAUDIT_TEST_CACHE:-$HOME/.cache/cpuaudit}
if [ ! -x "$cache/kubernetes-1.34.3/bin/kube-apiserver" ]; then
    if command -v micromamba >/dev/null; then
        micromamba create -q -y -r "$cache/mamba" -p "$cache/kubernetes-1.34.3" -c conda-forge \
            kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-node=1.34.3
    else
        echo "kube-apiserver comes from conda-forge: install micromamba, or put kube-apiserver and kubectl on PATH" >&2
    fi
fi
if [ ! -x "$cache/helm/bin/helm" ] && command -v micromamba >/dev/null; then
    micromamba create -q -y -r "$cache/mamba" -p "$cache/helm" -c conda-forge 'kubernetes-helm=3.*'
fi
