"""The `cache` command."""

import json


def cache(*, clear: bool = False) -> None:
    """Show the cache's place, size and bound, or empty it.

    DEBIAS_CACHE_DIR moves it, and DEBIAS_CACHE_GB bounds it. Downloads and converted data sets do
    not count toward the bound.

    Args:
        clear: Deletes all that this program put there, except what a running command is using.
    """
    from debias_jax.data.sources import downloaded
    from debias_jax.storage import cache as store

    bound = store.bound()
    entries = [*store.entries(), *map(store.measure, downloaded())]
    kept = [entry for entry in entries if not (clear and store.evict(entry.path))]
    size = sum(entry.size for entry in kept)
    sizes = {
        "size": size,
        "data_sets": sum(entry.size for entry in kept if entry.is_data_set),
        "bound": bound,
    }
    if clear:
        sizes["cleared"] = sum(entry.size for entry in entries) - size
    gigabytes = {f"{name}_gb": round(size / store.GIGABYTE, 6) for name, size in sizes.items()}
    print(json.dumps({"path": str(store.cache_dir())} | gigabytes))
