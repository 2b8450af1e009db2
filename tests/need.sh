# shellcheck shell=bash

# Debian keeps logrotate where only root's PATH looks.
export PATH="$PATH:/usr/sbin:/sbin"

if ! command -v cargo >/dev/null; then
  echo "cargo is missing. Install Rust from https://rustup.rs and run this again." >&2
  exit 1
fi

# need COMMAND:PACKAGE...
# Installs the Debian package of each command, or file with an absolute path, that is missing, or says what to install and exits.
need() {
  local pair commands=() packages=() as_root=()
  for pair in "$@"; do
    if ! command -v "${pair%:*}" >/dev/null && [[ ${pair%:*} != /* || ! -e ${pair%:*} ]]; then
      commands+=("${pair%:*}")
      packages+=("${pair#*:}")
    fi
  done
  ((${#packages[@]})) || return 0

  ((EUID == 0)) || as_root=(sudo -n)
  if command -v apt-get >/dev/null && "${as_root[@]}" true 2>/dev/null; then
    echo "Installing ${packages[*]}" >&2
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq -y --no-install-recommends "${packages[@]}" && return 0
  fi
  echo "The tests need these commands: ${commands[*]}. On Debian or Ubuntu:" >&2
  echo "  sudo apt-get install ${packages[*]}" >&2
  exit 1
}
