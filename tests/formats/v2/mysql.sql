CREATE TABLE `spy_archive` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `last_time` int(11) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `string_value` text DEFAULT NULL,
  `uuid` varchar(36) DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `value_count` bigint(20) NOT NULL,
  `value_sum` double DEFAULT NULL,
  `value_min` double DEFAULT NULL,
  `value_max` double DEFAULT NULL,
  `latest` varchar(64) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `idx_spy_archive_key_time` (`stat_key`,`unix_time`),
  KEY `idx_spy_archive_time` (`unix_time`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_archive VALUES (1, 'expired', 1767229200, 1767229200, 'test', '村', NULL, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000031');
CREATE TABLE `spy_archive_sketches` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `last_time` int(11) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `string_value` text DEFAULT NULL,
  `uuid` varchar(36) DEFAULT NULL,
  `sketch` mediumblob NOT NULL,
  PRIMARY KEY (`id`),
  KEY `idx_spy_archive_sketches_key_time` (`stat_key`,`unix_time`),
  KEY `idx_spy_archive_sketches_time` (`unix_time`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `spy_changes` (
  `subject` char(32) NOT NULL,
  `stamp` bigint(20) NOT NULL,
  `batch` bigint(20) NOT NULL,
  `changes` mediumblob NOT NULL,
  PRIMARY KEY (`subject`,`stamp`,`batch`),
  KEY `idx_spy_changes_stamp` (`stamp`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_changes VALUES ('5087a42eb04ff9b1187d39cee147e282', 0, 0, X'a8d7fe068cfc8989');
INSERT INTO spy_changes VALUES ('5087a42eb04ff9b1187d39cee147e282', 1799064674516739, 62205769652514209, X'789c9b3c7d6959624e69ea82054b4b8b538b8a4fdb7f600083c3e719d8526c936ed9ba4d5b5c92980e942f482c2a315c0015b6e398b2a428bfbc18cab56766600000b4c01dc7');
CREATE TABLE `spy_daily_chunks` (
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `n` bigint(20) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `chunk_x` int(11) DEFAULT NULL,
  `chunk_z` int(11) DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `value_count` bigint(20) NOT NULL,
  `value_sum` double DEFAULT NULL,
  `value_min` double DEFAULT NULL,
  `value_max` double DEFAULT NULL,
  PRIMARY KEY (`stat_key`,`unix_time`,`n`),
  KEY `idx_spy_daily_chunks_time` (`unix_time`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `spy_daily_labels` (
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `n` bigint(20) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `string_value` text DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `value_count` bigint(20) NOT NULL,
  `value_sum` double DEFAULT NULL,
  `value_min` double DEFAULT NULL,
  `value_max` double DEFAULT NULL,
  `latest` varchar(64) DEFAULT NULL,
  PRIMARY KEY (`stat_key`,`unix_time`,`n`),
  KEY `idx_spy_daily_labels_time` (`unix_time`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_daily_labels VALUES ('company.tickets', 1767225600, 1, 'test', NULL, '{\"thing\":\"acme\"}', 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722560000000000000000000011');
INSERT INTO spy_daily_labels VALUES ('depth', 1767225600, 4, 'test', '村', NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000041');
INSERT INTO spy_daily_labels VALUES ('expired', 1767225600, 3, 'test', '村', NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000031');
INSERT INTO spy_daily_labels VALUES ('hits', 1767225600, 2, 'test', '村', '{\"part\":\"1\"}', 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000021');
INSERT INTO spy_daily_labels VALUES ('login', 1767225600, 13, 'test', '村', NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000131');
INSERT INTO spy_daily_labels VALUES ('rtt:count', 1767225600, 5, 'test', '村', NULL, 1, 1, 10.0e0, 10.0e0, 10.0e0, '1767229200000000000000000000510');
INSERT INTO spy_daily_labels VALUES ('rtt:max', 1767225600, 8, 'test', '村', NULL, 1, 1, 19.0e0, 19.0e0, 19.0e0, '1767229200000000000000000000819');
INSERT INTO spy_daily_labels VALUES ('rtt:min', 1767225600, 7, 'test', '村', NULL, 1, 1, 10.0e0, 10.0e0, 10.0e0, '1767229200000000000000000000710');
INSERT INTO spy_daily_labels VALUES ('rtt:p50', 1767225600, 9, 'test', '村', NULL, 1, 1, 14.066729000660716e0, 14.066729000660716e0, 14.066729000660716e0, '1767229200000000000000000000914.066729000660716');
INSERT INTO spy_daily_labels VALUES ('rtt:p95', 1767225600, 10, 'test', '村', NULL, 1, 1, 18.932413271696404e0, 18.932413271696404e0, 18.932413271696404e0, '1767229200000000000000000001018.932413271696404');
INSERT INTO spy_daily_labels VALUES ('rtt:p99', 1767225600, 11, 'test', '村', NULL, 1, 1, 18.932413271696404e0, 18.932413271696404e0, 18.932413271696404e0, '1767229200000000000000000001118.932413271696404');
INSERT INTO spy_daily_labels VALUES ('rtt:sum', 1767225600, 6, 'test', '村', NULL, 1, 1, 145.0e0, 145.0e0, 145.0e0, '17672292000000000000000000006145');
INSERT INTO spy_daily_labels VALUES ('seen', 1767225600, 12, 'test', '村', NULL, 1, 1, 2.0e0, 2.0e0, 2.0e0, '176722920000000000000000000122');
CREATE TABLE `spy_daily_sketches` (
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `n` bigint(20) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `string_value` text DEFAULT NULL,
  `sketch` mediumblob NOT NULL,
  PRIMARY KEY (`stat_key`,`unix_time`,`n`),
  KEY `idx_spy_daily_sketches_time` (`unix_time`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_daily_sketches VALUES ('rtt', 1767225600, 0, 'test', '村', NULL, X'9601cb4024000000000000cb4062200000000000cb4024000000000000cb40330000000000008acd9cb501cd9cba01cd9cbe01cd9cc201cd9cc601cd9cc901cd9ccc01cd9cd001cd9cd201cd9cd501');
INSERT INTO spy_daily_sketches VALUES ('seen', 1767225600, 1, 'test', '村', NULL, X'1bf41ef6fd6f6f6cf6fc42039fba3776');
CREATE TABLE `spy_daily_uuids` (
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `n` bigint(20) NOT NULL,
  `uuid` varchar(36) DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `value_count` bigint(20) NOT NULL,
  `value_sum` double DEFAULT NULL,
  `value_min` double DEFAULT NULL,
  `value_max` double DEFAULT NULL,
  PRIMARY KEY (`stat_key`,`unix_time`,`n`),
  KEY `idx_spy_daily_uuids_time` (`unix_time`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_daily_uuids VALUES ('company.tickets', 1767225600, 1, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_daily_uuids VALUES ('depth', 1767225600, 4, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_daily_uuids VALUES ('expired', 1767225600, 3, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_daily_uuids VALUES ('hits', 1767225600, 2, 'ann', 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_daily_uuids VALUES ('login', 1767225600, 13, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_daily_uuids VALUES ('rtt:count', 1767225600, 5, NULL, 1, 1, 10.0e0, 10.0e0, 10.0e0);
INSERT INTO spy_daily_uuids VALUES ('rtt:max', 1767225600, 8, NULL, 1, 1, 19.0e0, 19.0e0, 19.0e0);
INSERT INTO spy_daily_uuids VALUES ('rtt:min', 1767225600, 7, NULL, 1, 1, 10.0e0, 10.0e0, 10.0e0);
INSERT INTO spy_daily_uuids VALUES ('rtt:p50', 1767225600, 9, NULL, 1, 1, 14.066729000660716e0, 14.066729000660716e0, 14.066729000660716e0);
INSERT INTO spy_daily_uuids VALUES ('rtt:p95', 1767225600, 10, NULL, 1, 1, 18.932413271696404e0, 18.932413271696404e0, 18.932413271696404e0);
INSERT INTO spy_daily_uuids VALUES ('rtt:p99', 1767225600, 11, NULL, 1, 1, 18.932413271696404e0, 18.932413271696404e0, 18.932413271696404e0);
INSERT INTO spy_daily_uuids VALUES ('rtt:sum', 1767225600, 6, NULL, 1, 1, 145.0e0, 145.0e0, 145.0e0);
INSERT INTO spy_daily_uuids VALUES ('seen', 1767225600, 12, NULL, 1, 1, 2.0e0, 2.0e0, 2.0e0);
CREATE TABLE `spy_distribution_members` (
  `distribution` varchar(191) NOT NULL,
  `name` varchar(191) NOT NULL,
  `value` double NOT NULL,
  PRIMARY KEY (`distribution`,`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `spy_distributions` (
  `distribution` varchar(191) NOT NULL,
  `expires` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`distribution`),
  KEY `idx_spy_distributions_expires` (`expires`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `spy_hourly_labels` (
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `n` bigint(20) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `string_value` text DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `value_count` bigint(20) NOT NULL,
  `value_sum` double DEFAULT NULL,
  `value_min` double DEFAULT NULL,
  `value_max` double DEFAULT NULL,
  `latest` varchar(64) DEFAULT NULL,
  PRIMARY KEY (`stat_key`,`unix_time`,`n`),
  KEY `idx_spy_hourly_labels_time` (`unix_time`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_hourly_labels VALUES ('company.tickets', 1767225600, 1, 'test', NULL, '{\"thing\":\"acme\"}', 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722560000000000000000000011');
INSERT INTO spy_hourly_labels VALUES ('depth', 1767229200, 4, 'test', '村', NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000041');
INSERT INTO spy_hourly_labels VALUES ('expired', 1767229200, 3, 'test', '村', NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000031');
INSERT INTO spy_hourly_labels VALUES ('hits', 1767229200, 2, 'test', '村', '{\"part\":\"1\"}', 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000021');
INSERT INTO spy_hourly_labels VALUES ('login', 1767229200, 13, 'test', '村', NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0, '176722920000000000000000000131');
INSERT INTO spy_hourly_labels VALUES ('rtt:count', 1767229200, 5, 'test', '村', NULL, 1, 1, 10.0e0, 10.0e0, 10.0e0, '1767229200000000000000000000510');
INSERT INTO spy_hourly_labels VALUES ('rtt:max', 1767229200, 8, 'test', '村', NULL, 1, 1, 19.0e0, 19.0e0, 19.0e0, '1767229200000000000000000000819');
INSERT INTO spy_hourly_labels VALUES ('rtt:min', 1767229200, 7, 'test', '村', NULL, 1, 1, 10.0e0, 10.0e0, 10.0e0, '1767229200000000000000000000710');
INSERT INTO spy_hourly_labels VALUES ('rtt:p50', 1767229200, 9, 'test', '村', NULL, 1, 1, 14.066729000660716e0, 14.066729000660716e0, 14.066729000660716e0, '1767229200000000000000000000914.066729000660716');
INSERT INTO spy_hourly_labels VALUES ('rtt:p95', 1767229200, 10, 'test', '村', NULL, 1, 1, 18.932413271696404e0, 18.932413271696404e0, 18.932413271696404e0, '1767229200000000000000000001018.932413271696404');
INSERT INTO spy_hourly_labels VALUES ('rtt:p99', 1767229200, 11, 'test', '村', NULL, 1, 1, 18.932413271696404e0, 18.932413271696404e0, 18.932413271696404e0, '1767229200000000000000000001118.932413271696404');
INSERT INTO spy_hourly_labels VALUES ('rtt:sum', 1767229200, 6, 'test', '村', NULL, 1, 1, 145.0e0, 145.0e0, 145.0e0, '17672292000000000000000000006145');
INSERT INTO spy_hourly_labels VALUES ('seen', 1767229200, 12, 'test', '村', NULL, 1, 1, 2.0e0, 2.0e0, 2.0e0, '176722920000000000000000000122');
CREATE TABLE `spy_hourly_sketches` (
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `n` bigint(20) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `string_value` text DEFAULT NULL,
  `sketch` mediumblob NOT NULL,
  PRIMARY KEY (`stat_key`,`unix_time`,`n`),
  KEY `idx_spy_hourly_sketches_time` (`unix_time`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_hourly_sketches VALUES ('rtt', 1767229200, 0, 'test', '村', NULL, X'9601cb4024000000000000cb4062200000000000cb4024000000000000cb40330000000000008acd9cb501cd9cba01cd9cbe01cd9cc201cd9cc601cd9cc901cd9ccc01cd9cd001cd9cd201cd9cd501');
INSERT INTO spy_hourly_sketches VALUES ('seen', 1767229200, 1, 'test', '村', NULL, X'1bf41ef6fd6f6f6cf6fc42039fba3776');
CREATE TABLE `spy_hourly_uuids` (
  `stat_key` varchar(64) NOT NULL,
  `unix_time` int(11) NOT NULL,
  `n` bigint(20) NOT NULL,
  `uuid` varchar(36) DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `value_count` bigint(20) NOT NULL,
  `value_sum` double DEFAULT NULL,
  `value_min` double DEFAULT NULL,
  `value_max` double DEFAULT NULL,
  PRIMARY KEY (`stat_key`,`unix_time`,`n`),
  KEY `idx_spy_hourly_uuids_time` (`unix_time`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_hourly_uuids VALUES ('company.tickets', 1767225600, 1, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_hourly_uuids VALUES ('depth', 1767229200, 4, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_hourly_uuids VALUES ('expired', 1767229200, 3, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_hourly_uuids VALUES ('hits', 1767229200, 2, 'ann', 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_hourly_uuids VALUES ('login', 1767229200, 13, NULL, 1, 1, 1.0e0, 1.0e0, 1.0e0);
INSERT INTO spy_hourly_uuids VALUES ('rtt:count', 1767229200, 5, NULL, 1, 1, 10.0e0, 10.0e0, 10.0e0);
INSERT INTO spy_hourly_uuids VALUES ('rtt:max', 1767229200, 8, NULL, 1, 1, 19.0e0, 19.0e0, 19.0e0);
INSERT INTO spy_hourly_uuids VALUES ('rtt:min', 1767229200, 7, NULL, 1, 1, 10.0e0, 10.0e0, 10.0e0);
INSERT INTO spy_hourly_uuids VALUES ('rtt:p50', 1767229200, 9, NULL, 1, 1, 14.066729000660716e0, 14.066729000660716e0, 14.066729000660716e0);
INSERT INTO spy_hourly_uuids VALUES ('rtt:p95', 1767229200, 10, NULL, 1, 1, 18.932413271696404e0, 18.932413271696404e0, 18.932413271696404e0);
INSERT INTO spy_hourly_uuids VALUES ('rtt:p99', 1767229200, 11, NULL, 1, 1, 18.932413271696404e0, 18.932413271696404e0, 18.932413271696404e0);
INSERT INTO spy_hourly_uuids VALUES ('rtt:sum', 1767229200, 6, NULL, 1, 1, 145.0e0, 145.0e0, 145.0e0);
INSERT INTO spy_hourly_uuids VALUES ('seen', 1767229200, 12, NULL, 1, 1, 2.0e0, 2.0e0, 2.0e0);
CREATE TABLE `spy_keys` (
  `stat_key` varchar(64) NOT NULL,
  `name` text NOT NULL,
  `kind` varchar(16) NOT NULL,
  `unit` varchar(32) DEFAULT NULL,
  `description` text DEFAULT NULL,
  PRIMARY KEY (`stat_key`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_keys VALUES ('company.tickets', 'company.tickets', 'count', NULL, NULL);
INSERT INTO spy_keys VALUES ('depth', 'depth', 'gauge', NULL, NULL);
INSERT INTO spy_keys VALUES ('expired', 'expired', 'count', NULL, NULL);
INSERT INTO spy_keys VALUES ('hits', 'hits', 'count', NULL, NULL);
INSERT INTO spy_keys VALUES ('login', 'login', 'record', NULL, NULL);
INSERT INTO spy_keys VALUES ('rtt', 'rtt', 'observe', NULL, NULL);
INSERT INTO spy_keys VALUES ('seen', 'seen', 'distinct', NULL, NULL);
CREATE TABLE `spy_marks` (
  `unix_time` int(11) NOT NULL,
  `mark_id` char(32) NOT NULL,
  `stat_keys` text DEFAULT NULL,
  PRIMARY KEY (`unix_time`,`mark_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `spy_receipts` (
  `batch_id` char(32) NOT NULL,
  `stored_at` datetime NOT NULL,
  PRIMARY KEY (`batch_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_receipts VALUES ('8f045a5c2129e490298f5ee7a156d7c6', '2027-01-04 12:11:14');
INSERT INTO spy_receipts VALUES ('bbba31147b53fa9fb1fe11654ed34128', '2027-01-04 12:11:14');
CREATE TABLE `spy_schema` (
  `version` int(11) NOT NULL,
  `applied_at` datetime NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_schema VALUES (1, '2027-01-04 12:11:14');
INSERT INTO spy_schema VALUES (2, '2027-01-04 12:11:14');
CREATE TABLE `spy_sketches` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `stat_time` timestamp NOT NULL DEFAULT current_timestamp(),
  `stat_key` varchar(64) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `chunk_x` int(11) DEFAULT NULL,
  `chunk_z` int(11) DEFAULT NULL,
  `uuid` varchar(36) DEFAULT NULL,
  `string_value` text DEFAULT NULL,
  `sketch` mediumblob NOT NULL,
  PRIMARY KEY (`id`),
  KEY `idx_spy_sketches_key_time` (`stat_key`,`stat_time`),
  KEY `idx_spy_sketches_time` (`stat_time`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_sketches VALUES (1, '2026-01-01 01:00:00', 'rtt', 'test', '村', NULL, NULL, NULL, NULL, X'9601cb4024000000000000cb4062200000000000cb4024000000000000cb40330000000000008acd9cb501cd9cba01cd9cbe01cd9cc201cd9cc601cd9cc901cd9ccc01cd9cd001cd9cd201cd9cd501');
INSERT INTO spy_sketches VALUES (2, '2026-01-01 01:00:00', 'seen', 'test', '村', NULL, NULL, NULL, NULL, X'1bf41ef6fd6f6f6cf6fc42039fba3776');
CREATE TABLE `spy_stats` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `stat_time` timestamp NOT NULL DEFAULT current_timestamp(),
  `stat_key` varchar(64) NOT NULL,
  `server` varchar(64) DEFAULT NULL,
  `world` varchar(100) DEFAULT NULL,
  `chunk_x` int(11) DEFAULT NULL,
  `chunk_z` int(11) DEFAULT NULL,
  `uuid` varchar(36) DEFAULT NULL,
  `numeric_value` double DEFAULT NULL,
  `string_value` text DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `idx_spy_stats_time_key` (`stat_time`,`stat_key`),
  KEY `idx_spy_ext_key` (`server`,`world`,`chunk_x`,`chunk_z`,`uuid`),
  KEY `idx_spy_stats_key_time` (`stat_key`,`stat_time`)
) ENGINE=InnoDB AUTO_INCREMENT=14 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_stats VALUES (1, '2026-01-01 00:00:00', 'company.tickets', 'test', NULL, NULL, NULL, NULL, 1.0e0, '{\"thing\":\"acme\"}');
INSERT INTO spy_stats VALUES (2, '2026-01-01 01:00:00', 'hits', 'test', '村', NULL, NULL, 'ann', 1.0e0, '{\"part\":\"1\"}');
INSERT INTO spy_stats VALUES (4, '2026-01-01 01:00:00', 'depth', 'test', '村', NULL, NULL, NULL, 1.0e0, NULL);
INSERT INTO spy_stats VALUES (5, '2026-01-01 01:00:00', 'rtt:count', 'test', '村', NULL, NULL, NULL, 10.0e0, NULL);
INSERT INTO spy_stats VALUES (6, '2026-01-01 01:00:00', 'rtt:sum', 'test', '村', NULL, NULL, NULL, 145.0e0, NULL);
INSERT INTO spy_stats VALUES (7, '2026-01-01 01:00:00', 'rtt:min', 'test', '村', NULL, NULL, NULL, 10.0e0, NULL);
INSERT INTO spy_stats VALUES (8, '2026-01-01 01:00:00', 'rtt:max', 'test', '村', NULL, NULL, NULL, 19.0e0, NULL);
INSERT INTO spy_stats VALUES (9, '2026-01-01 01:00:00', 'rtt:p50', 'test', '村', NULL, NULL, NULL, 14.066729000660716e0, NULL);
INSERT INTO spy_stats VALUES (10, '2026-01-01 01:00:00', 'rtt:p95', 'test', '村', NULL, NULL, NULL, 18.932413271696404e0, NULL);
INSERT INTO spy_stats VALUES (11, '2026-01-01 01:00:00', 'rtt:p99', 'test', '村', NULL, NULL, NULL, 18.932413271696404e0, NULL);
INSERT INTO spy_stats VALUES (12, '2026-01-01 01:00:00', 'seen', 'test', '村', NULL, NULL, NULL, 2.0e0, NULL);
INSERT INTO spy_stats VALUES (13, '2026-01-01 01:00:00', 'login', 'test', '村', NULL, NULL, NULL, 1.0e0, NULL);
CREATE TABLE `spy_thing_tags` (
  `kind` varchar(64) NOT NULL,
  `thing` varchar(191) NOT NULL,
  `name` varchar(64) NOT NULL,
  `value` varchar(191) NOT NULL,
  PRIMARY KEY (`kind`,`thing`,`name`),
  KEY `idx_spy_thing_tags_value` (`kind`,`name`,`value`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_thing_tags VALUES ('company', 'acme', 'part1', '');
CREATE TABLE `spy_thing_values` (
  `kind` varchar(64) NOT NULL,
  `thing` varchar(191) NOT NULL,
  `name` varchar(64) NOT NULL,
  `value` double NOT NULL,
  PRIMARY KEY (`kind`,`thing`,`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_thing_values VALUES ('company', 'acme', 'users', 1.0e0);
CREATE TABLE `spy_upkeep` (
  `id` int(11) NOT NULL,
  `turn` bigint(20) NOT NULL DEFAULT 0,
  `horizon` bigint(20) NOT NULL DEFAULT 0,
  `seen_id` bigint(20) NOT NULL DEFAULT 0,
  `busy_until` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO spy_upkeep VALUES (1, 8, 1799060400, 13, 0);
