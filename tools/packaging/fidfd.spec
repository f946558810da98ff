# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
Name:           fidfd
# As in Kbuild; "make rpm" fails otherwise.
Version:        0.1.0
Release:        1%{?dist}
Summary:        Inspect and check the fidfd libfabric provider
License:        GPL-2.0-only OR BSD-2-Clause
Source0:        fidfd-%{version}.tar.gz
BuildRequires:  gcc, make, libfabric-devel >= 1.17, libmnl-devel
Recommends:     libfidfd-fi

%global places PREFIX=%{_prefix} LIBDIR=%{_libdir}
%global module -m fidfd -v %{version}

%description
The fidfd command shows the module's objects, says what a process is waiting
for, exports statistics, and checks a node or a pair of nodes.

%package dkms
Summary:        Kernel module of the fidfd libfabric provider
BuildArch:      noarch
Requires(posttrans): dkms, kmod
Requires(preun): dkms, kmod

%description dkms
The source of fidfd.ko, which DKMS builds for each kernel.

%package -n libfidfd-fi
Summary:        A libfabric provider whose queues are file descriptors
Requires:       libfabric >= 1.17
Recommends:     fidfd-dkms

%description -n libfidfd-fi
The provider that libfabric loads. Both ends of a connection need the module.
Programs on one node need no RDMA device.

%package devel
Summary:        Headers of the fidfd libfabric provider
BuildArch:      noarch
Requires:       libfabric-devel >= 1.17

%description devel
The provider's extensions, and the module's own interfaces.

%prep
%setup -q

%build
make %{?_smp_mflags} %{places} CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" \
    lib command

%install
make %{places} DESTDIR=%{buildroot} install-user install-dkms

# After the old package's %%preun, which may remove the same version.
%posttrans dkms
dkms install %{module} || :
modprobe -b fidfd || :

# An upgrade leaves the running module alone, and so does removal if it is in use.
%preun dkms
if [ "$1" = 0 ]; then
    rmmod fidfd 2>/dev/null || :
fi
dkms remove %{module} --all || :

%files
%license COPYING
%{_bindir}/fidfd
%{_datadir}/bash-completion/completions/fidfd
%{_mandir}/man8/fidfd.8*

%files dkms
%license COPYING
/usr/src/fidfd-%{version}
/usr/lib/modules-load.d/fidfd.conf
/usr/lib/udev/rules.d/60-fidfd.rules

%files -n libfidfd-fi
%license COPYING
%dir %{_libdir}/libfabric
%{_libdir}/libfabric/libfidfd-fi.so
%{_mandir}/man7/fi_fidfd.7*

%files devel
%{_includedir}/linux/fidfd*.h
%{_includedir}/rdma/fi_ext_fidfd.h
%{_includedir}/rdma/fidfd_raw.h
%{_datadir}/pkgconfig/fidfd.pc
%{_mandir}/man3/*
