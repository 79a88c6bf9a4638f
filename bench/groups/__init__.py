"""The groups of benchmarks, by the names that --group takes."""

from . import cache, compare, hot, ids, limits, ordering, plain, probes, shapes, shop, views, writes

GROUPS = {
    "shop": shop.SHOP,
    "hot": hot.HOT,
    "ids": ids.IDS,
    "cache": cache.CACHE,
    "plain": plain.PLAIN,
    "integer": compare.INTEGER,
    "text": compare.TEXT,
    "uncached": compare.UNCACHED,
    "known": compare.KNOWN,
    "bulk": probes.BULK,
    "rowwise": probes.ROWWISE,
    "writes": writes.WRITES,
    "lookups": writes.LOOKUPS,
    "order": ordering.ORDER,
    "duplicates": ordering.DUPLICATES,
    "shapes": shapes.SHAPES,
    "views": views.VIEWS,
    "interrupt": limits.INTERRUPT,
    "scaling": limits.SCALING,
    "limit": limits.LIMIT,
}
