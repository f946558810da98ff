# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
Name:           fidfd
# As in Kbuild; "make rpm" fails otherwise.
Version:        0.2.0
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
for, exports statistics, checks nodes, and runs programs and MPI jobs on fidfd.

%package dkms
Summary:        Kernel module of the fidfd libfabric provider
BuildArch:      noarch
Provides:       fidfd-module = %{version}
Requires:       dkms, gcc, make, kernel-devel
Requires(posttrans): dkms, kmod
Requires(preun): dkms, kmod

%description dkms
The source of fidfd.ko, which DKMS builds for each kernel.

# "make rpm KMOD=1" defines these macros.
%if %{defined kmod_release}
%global kmod kmod-fidfd-%{kmod_release}
%global kmod_file /lib/modules/%{kmod_release}/extra/fidfd.ko

%package -n %{kmod}
Summary:        Prebuilt kernel module of the fidfd libfabric provider
Provides:       fidfd-module = %{version}
Requires:       kernel-uname-r = %{kmod_release}
Requires(post): kmod
Requires(postun): kmod
Conflicts:      fidfd-dkms

%description -n %{kmod}
fidfd.ko for one kernel, for nodes that have no compiler or no signing key.

%post -n %{kmod}
depmod %{kmod_release}

%postun -n %{kmod}
[ ! -e /lib/modules/%{kmod_release}/modules.order ] || depmod %{kmod_release}

%files -n %{kmod}
%license COPYING
%{kmod_file}
/usr/lib/modules-load.d/fidfd.conf
/usr/lib/udev/rules.d/60-fidfd.rules

# Stripping would remove a signature, so this follows all that rpm does to the files.
%if %{defined kmod_key}
%define __spec_install_post %{?__debug_package:%{__debug_install_post}} \
    %{__arch_install_post} \
    %{__os_install_post} \
    %{kmod_kdir}/scripts/sign-file sha256 %{kmod_key} %{kmod_cert} %{buildroot}%{kmod_file}
%endif
%endif

%package -n libfidfd-fi
Summary:        A libfabric provider whose queues are file descriptors
Requires:       libfabric >= 1.17
Recommends:     fidfd-module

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
%if %{defined kmod_release}
env -u CFLAGS -u LDFLAGS make %{?_smp_mflags} module KDIR=%{kmod_kdir} %{?kmod_make}
%endif

%install
make %{places} DESTDIR=%{buildroot} install-user install-dkms
%if %{defined kmod_release}
install -D -m 644 build/kernel-%{kmod_release}/fidfd.ko %{buildroot}%{kmod_file}
strip --strip-debug %{buildroot}%{kmod_file}
%endif

# After the old package's %%preun, which may remove the same version.
%posttrans dkms
/usr/src/fidfd-%{version}/dkms-rebuild || exit
modprobe -b fidfd || echo 'fidfd is not loaded: "fidfd doctor" says why.' >&2

# NVIDIA's OFED has been installed or upgraded. Our own installation ends as above.
%triggerin dkms -- mlnx-ofa_kernel-devel
[ ! -d /var/lib/dkms/fidfd/%{version} ] || /usr/src/fidfd-%{version}/dkms-rebuild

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
%{_datadir}/modulefiles/fidfd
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
