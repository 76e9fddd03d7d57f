from support.fleet_stores import full_settings, full_store, settings, store

__all__ = ["full_settings", "full_store", "settings", "store"]
