use strict;
use warnings;
use DBI;

my ($report, $cleanup) = @ARGV;
my $db = DBI->connect('dbi:SQLite:shop.db', '', '', {RaiseError => 1});
my $rows = $db->prepare($report);
for my $least (10, 500) {
    $rows->execute($least);
    print "@$_\n" for $rows->{NAME}, @{$rows->fetchall_arrayref};
}
print $db->do($cleanup), "\n";
$db->disconnect;
