"""Reading and writing users' tables: CSV, TSV, xlsx, JSON, Parquet, Arrow and data frames."""
