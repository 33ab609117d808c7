"""Bytes on disks, in buckets and on servers: files, folders, the cache, the hub and downloads."""
