# shellcheck shell=bash
# Set-up shared by scripts/quickstart and scripts/check. Source it from the root of the checkout.

say() { printf '\n== %s\n' "$*" >&2; }

die() {
  printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

is_installed() { [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# Runs apt-get as root. Fails if that would take a password and there is nobody to type it.
apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -qq "$@")
  if ((EUID == 0)); then
    "${command[@]}"
  elif [[ -t 0 ]]; then
    sudo "${command[@]}"
  else
    sudo --non-interactive "${command[@]}" 2>/dev/null
  fi >&2
}

# install_packages NEEDED... -- WANTED...: stops without a needed package, and names a wanted one that it cannot get.
install_packages() {
  local needed=() wanted=() package list=needed
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu: install your system's equivalents of ${*/--/and, if you can,}"
    return
  fi
  for package; do
    if [[ $package == -- ]]; then
      list=wanted
    elif ! is_installed "$package"; then
      if [[ $list == needed ]]; then needed+=("$package"); else wanted+=("$package"); fi
    fi
  done
  ((${#needed[@]} + ${#wanted[@]})) || return 0

  say "Installing ${needed[*]} ${wanted[*]}"
  apt_get update || true # One unreachable source need not stop the others.
  if ((${#needed[@]})) && ! apt_get install --yes --no-install-recommends "${needed[@]}"; then
    die "these packages are missing: ${needed[*]}" "have an administrator run: apt-get install ${needed[*]} ${wanted[*]}"
  fi
  for package in "${wanted[@]}"; do
    apt_get install --yes --no-install-recommends "$package" ||
      echo "warning: $package is not installed, so what needs it is skipped" >&2
  done
}

# What the product itself needs. Arguments are further needed packages, then after -- further wanted ones.
install_product_packages() {
  local needed=(build-essential cmake pkg-config python3-venv libssl-dev libbenchmark-dev
    qemu-system-x86 busybox-static e2fsprogs xz-utils zstd)
  local wanted=(libgcrypt20-dev libipsec-mb-dev sysbench fio)
  # The package postgresql starts a cluster of its own, so it is installed only where there is no server at all.
  if ! compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null && ! command -v postgres >/dev/null; then
    needed+=(postgresql)
  fi
  if grep -qs '^ID=ubuntu' /etc/os-release; then wanted+=(linux-tools-generic); else wanted+=(linux-perf); fi
  [[ " $* " == *" -- "* ]] || set -- "$@" --
  install_packages "${needed[@]}" "$@" "${wanted[@]}"

  # The guest's kernel is fetched through apt, whose lists a minimal image leaves empty.
  if command -v apt-cache >/dev/null && [[ -z $(apt-cache pkgnames linux-image-) ]]; then apt_get update || true; fi

  # The extension for encrypted columns is compiled against each server's own headers.
  local server headers=()
  for server in /usr/lib/postgresql/*/bin/postgres; do
    [[ -e $server ]] && headers+=("postgresql-server-dev-$(basename "${server%/bin/postgres}")")
  done
  install_packages -- "${headers[@]}"
}

find_python() {
  local python
  for python in /usr/bin/python3 python3 python3.13 python3.12 python3.11; do
    if "$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  die "Python 3.11 or later, with its venv module, is missing" "install python3.11-venv, or a later version"
}

# install_harness [EXTRAS]: makes .venv/bin/pagecrypt, which runs the checkout's own files and uses build/.
install_harness() {
  local python stamp=.venv/installed${1:+-$1}
  if [[ ! -x .venv/bin/pip ]]; then
    python=$(find_python)
    "$python" -m venv .venv
  fi
  if ! cmp --silent pyproject.toml "$stamp"; then
    say "Installing the Python packages into .venv"
    .venv/bin/pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
    cp pyproject.toml "$stamp"
  fi
}

# build FOLDER CMAKE_ARGUMENTS...: prints CMake's output only if it fails, apart from what it skips.
build() {
  local folder=$1 output
  shift
  say "Building $folder/"
  if ! output=$(cmake -S . -B "$folder" "$@" 2>&1 && cmake --build "$folder" --parallel "$(nproc)" 2>&1); then
    echo "$output" >&2
    die "the build failed" "see the compiler's messages above"
  fi
  grep -i 'skip' <<<"$output" | grep -v 'Check for working' >&2 || true
}
