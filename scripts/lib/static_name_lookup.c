// scripts/package links this file into the static binary.
//
// A static glibc loads the plug-ins that /etc/nsswitch.conf names, such as mdns or systemd. Those belong to the
// machine's own glibc, and can crash a program that was built with another version. So the static binary uses only
// the sources that glibc has built in: the files in /etc, and DNS.

#include <nss.h>

#if !__GLIBC_PREREQ(2, 34)
#error "This glibc cannot look up names in a static binary: package on a system with glibc 2.34 or later."
#endif

__attribute__((constructor)) static void use_only_built_in_name_sources(void) {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
  __nss_configure_lookup("group", "files");
  __nss_configure_lookup("services", "files");
}
