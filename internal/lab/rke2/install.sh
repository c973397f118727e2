#!/bin/sh
# The practice cluster's model of the RKE2 installer. It knows only the tarball method.
set -e

say() { echo "[INFO]  $*"; }
die() { echo "[ERROR]  $*" >&2; exit 1; }

fetch() {
	say "downloading $1 at $releases/$2"
	curl -fsSL -o "$work/$2" "$releases/$2" || die "download failed"
}

verify() {
	want=$(grep -F "$1" "$work/$sums" | cut -d ' ' -f 1)
	got=$(sha256sum "$work/$1" | cut -d ' ' -f 1)
	[ "$want" = "$got" ] || die "download sha256 does not match $want, got $got"
}

[ "$(id -u)" = 0 ] || die "You need to be root to perform this install"

offline=${INSTALL_RKE2_ARTIFACT_PATH:-}
prefix=${INSTALL_RKE2_TAR_PREFIX:-/usr/local}
method=${INSTALL_RKE2_METHOD:-}
if [ -z "$method$offline" ] && command -v yum >/dev/null; then
	method=rpm
fi
case $method in
yum | rpm | dnf) die "the practice cluster has no RPMs of RKE2" ;;
esac

sums=sha256sum-amd64.txt
tarball=rke2.linux-amd64.tar.gz
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ -n "$offline" ]; then
	say "staging local checksums from $offline/$sums"
	cp -f "$offline/$sums" "$work/"
	images=
	for format in zst:zst gz:gzip; do
		[ -f "$offline/rke2-images.linux-amd64.tar.${format%:*}" ] || continue
		images=rke2-images.linux-amd64.tar.${format%:*}
		say "staging ${format#*:} airgap image tarball from $offline/$images"
		cp -f "$offline/$images" "$work/"
		break
	done
	say "staging tarball from $offline/$tarball"
	cp -f "$offline/$tarball" "$work/"
	# Without the main archive of images, the others are passed over too.
	if [ -n "$images" ]; then
		store=${INSTALL_RKE2_AGENT_IMAGES_DIR:-/var/lib/rancher/rke2/agent/images}
		say "verifying airgap tarball"
		verify $images
		say "installing airgap tarball to $store"
		mkdir -p "$store"
		mv -f "$work/$images" "$store/"
		for further in "$offline"/rke2-images-*.linux-amd64*; do
			[ -f "$further" ] || continue
			say "Installing airgap image from $further"
			cp "$further" "$store/"
		done
	fi
else
	command -v curl >/dev/null || die "can not find curl or wget for downloading files"
	version=${INSTALL_RKE2_VERSION:-}
	if [ -z "$version" ]; then
		channel=${INSTALL_RKE2_CHANNEL:-stable}
		say "finding release for channel $channel"
		channels=${INSTALL_RKE2_CHANNEL_URL:-https://update.rke2.io/v1-release/channels}
		version=$(curl -sSL -o /dev/null -w '%{url_effective}' "$channels/$channel" | sed 's|.*/||')
	fi
	say "using $version as release"
	releases=${INSTALL_RKE2_ARTIFACT_URL:-https://github.com/rancher/rke2/releases/download}/$(echo "$version" | sed 's/[+]/%2B/')
	fetch checksums $sums
	fetch tarball $tarball
fi

say "verifying tarball"
verify $tarball
say "unpacking tarball file to $prefix"
mkdir -p "$prefix"
tar xzf "$work/$tarball" -C "$prefix"
if [ "$prefix" != /usr/local ]; then
	sed -i "s|/usr/local|$prefix|" "$prefix"/lib/systemd/system/rke2-*.service
	mv -f "$prefix"/lib/systemd/system/rke2-*.service /etc/systemd/system/
fi
[ -n "${INSTALL_RKE2_SKIP_RELOAD:-}" ] || systemctl daemon-reload
