#!/usr/bin/env bash
# Makes a release of the files as they are, installs each part outside the checkout, and gets a verdict from them.
# scripts/test runs it.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib/tools.sh
need_go
need helm:kubernetes-helm
checkout=$PWD
scratch=$(mktemp -d)
trap 'kill "${server:-}" 2>/dev/null || true; rm -rf "$scratch"' EXIT

commit() { git add --all && git -c user.name=test -c user.email=test@retryd.invalid commit --quiet --message "$1"; }
mkdir "$scratch/source"
tar --create --exclude=./target --exclude=./.git . | tar --extract --directory "$scratch/source"
cd "$scratch/source"
git init --quiet
commit "The files as they are"
# Unoptimised, and on the tests' own build of the dependencies.
scripts/release "$scratch/release" --debug --target-dir "$checkout/target" >/dev/null
scripts/set-home retryd.invalid/project.git
commit "The same with a home"

cd "$scratch/release"
sha256sum --check --quiet SHA256SUMS
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")
helm template "retryd-$version.tgz" >"$scratch/manifests.yaml"
grep --quiet "image: retryd:$version" "$scratch/manifests.yaml" || die "the chart is not of $version"
grep --quiet "^## $version" "$checkout/CHANGELOG.md" || die "the changelog has no $version"
python3 -m venv "$scratch/python"
"$scratch/python/bin/pip" install --quiet --disable-pip-version-check "retryd-$version-py3-none-any.whl"

cd "$scratch"
RETRYD_ADDRESS=127.0.0.1:$(python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print(s.getsockname()[1])')
export RETRYD_ADDRESS
binary=release/retryd-$version-$(rustc --print host-tuple)
"$binary" serve --listen "$RETRYD_ADDRESS" --database sqlite://retryd.db --log-level error &
server=$!
for _ in {1..100}; do "$binary" health >/dev/null 2>&1 && break; sleep 0.2; done
python/bin/python - <<'PYTHON'
from retryd import Attempt, Client, Step

pod = {"status": {"phase": "Failed", "reason": "OutOfcpu"}}
decision = Client().decide(Step(workflow="release", node="step"), Attempt(number=0, pod=pod))
assert (decision.error, decision.cause) == (None, "HOST_REJECTED"), decision
PYTHON

# git is told to find that home in the folder.
mkdir engine
cd engine
cat >main.go <<GO
package main

import "retryd.invalid/project.git/clients/go"

func main() { print(retryd.Version) }
GO
go mod init engine 2>/dev/null
GOPRIVATE=retryd.invalid GIT_ALLOW_PROTOCOL=https:file GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$scratch/source.insteadOf" \
  GIT_CONFIG_VALUE_0=https://retryd.invalid/project go get "retryd.invalid/project.git/clients/go@$(git -C ../source rev-parse HEAD)"
[[ $(go run . 2>&1) == "$version" ]] || die "the Go client is not of $version"
echo "The release of $version works."
