Name:           foreread
Version:        1.0.0
Release:        1%{?dist}
Summary:        Preloaded library that prefetches what a program will read next
License:        MIT
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64
BuildRequires:  gcc, make, libpq-devel, liburing-devel, ncurses-devel
Recommends:     libpq

# It is preloaded by its path, and nothing links to it.
%global __provides_exclude ^libforeread

%description
foreread watches the reads of an unmodified program and has the kernel fetch
the next ones early. It speeds up strided, backward and sparse reads on disks
with high latency, and the index and bitmap scans of PostgreSQL.

The foreread command starts programs with the library, shows what it does and
switches it off in running processes. Installing it switches nothing on.

%prep
%setup -q

%build
%make_build BUILD=build CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"

# The library's path is the same on every system, so that the recipes are too.
%install
%make_install BUILD=build PREFIX=%{_prefix}
chmod 755 %{buildroot}%{_prefix}/lib/foreread/libforeread.so

%files
%license LICENSE
%doc README.md CHANGELOG.md docs/*.md examples/deploy
%{_bindir}/foreread
%{_prefix}/lib/foreread/
%{_datadir}/foreread/
%{_mandir}/man1/foreread.1*
%{_mandir}/man7/foreread.7*
%{_datadir}/bash-completion/completions/foreread
