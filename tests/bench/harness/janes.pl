# Jeff Janes's loop of sysseek and sysread, over the 8 KiB blocks listed on standard input.
# Prints a checksum and milliseconds. As in his test, a read past the end returns 0.
use strict;
use warnings;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

my @blocks = map { $_ + 0 } <STDIN>;
open my $file, '<:raw', $ARGV[0] or die "$ARGV[0]: $!\n";
my ($checksum, $page) = (0, '');
my $start = clock_gettime(CLOCK_MONOTONIC);
for my $block (@blocks) {
    sysseek $file, $block * 8192, 0 or die "seek: $!\n";
    defined sysread $file, $page, 8192 or die "read: $!\n";
    $checksum = ($checksum * 31 + unpack '%32Q*', $page) % 4294967291;
}
printf "%x %f\n", $checksum, (clock_gettime(CLOCK_MONOTONIC) - $start) * 1000;
