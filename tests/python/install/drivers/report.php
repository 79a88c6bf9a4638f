<?php
[, $report, $cleanup] = $argv;
$db = new PDO('sqlite:shop.db');
$rows = $db->prepare($report);
foreach ([10, 500] as $least) {
    $rows->execute([$least]);
    foreach ($rows as $row) {
        echo $row['country'], ' ', $row['n'], ' ', $rows->getColumnMeta(0)['table'], "\n";
    }
}
echo $db->exec($cleanup), "\n";
try {
    $db->query('SELECT nothing');
} catch (PDOException $error) {
    echo $error->getMessage(), "\n";
}
