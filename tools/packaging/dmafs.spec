# `make rpm` builds this, and defines dmafs_version.
Name:           dmafs
Version:        %{dmafs_version}
Release:        1%{?dist}
Summary:        Mount other machines' memory as files, over RDMA or TCP
# rpm insists on this field. The source states no licence, so the package states none either.
License:        NOASSERTION
Source0:        dmafs-%{version}.tar.gz

BuildRequires:  gcc make uthash-devel
BuildRequires:  pkgconfig(fuse3) >= 3.10
BuildRequires:  pkgconfig(jansson) >= 2.13
BuildRequires:  pkgconfig(libevent_core) >= 2.1
BuildRequires:  pkgconfig(libfabric) >= 1.15
BuildRequires:  pkgconfig(openssl) >= 1.1.1
Requires:       fuse3
# It is loaded on first use, and many sites have one that no package installed.
Recommends:     libfabric >= 1.15

%description
A peer exposes a buffer, a shared-memory segment or a pool. On the mount, a
read is an RDMA read and a write is an RDMA write, through libfabric.

This package has the program, the helper for mount and fstab, and libdmafs
with its header. Installing it starts nothing and exposes nothing.

%prep
%setup -q

%build
make %{?_smp_mflags} CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"

%install
make install DESTDIR=%{buildroot} PREFIX=%{_prefix} BINDIR=%{_bindir} LIBDIR=%{_libdir} \
	HELPERDIR=%{_sbindir}
# rpm keeps its own list, and finds what a library needs only if it is executable.
rm %{buildroot}%{_datadir}/dmafs/folders
chmod 755 %{buildroot}%{_libdir}/libdmafs.so.%{version} %{buildroot}%{_libdir}/libdmafs-*.so

# A running peer is not restarted, because what it holds would end with it.
%post
/sbin/ldconfig
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
	systemctl --quiet disable --now dmafs-serve.service || :
fi

%postun -p /sbin/ldconfig

%files
%doc README.md docs
%{_bindir}/dmafs
%{_sbindir}/mount.dmafs
%{_sbindir}/mount.fuse.dmafs
%{_includedir}/dmafs.h
%{_libdir}/libdmafs*
%{_libdir}/pkgconfig/dmafs.pc
%{_prefix}/lib/systemd/system/dmafs-serve.service
%{_datadir}/systemd/user/dmafs-serve.service
%{_datadir}/bash-completion/completions/dmafs
%{_datadir}/dmafs
%{_mandir}/man*/*
