"""What people read: tables and charts, in a terminal, a web page or a paper."""
