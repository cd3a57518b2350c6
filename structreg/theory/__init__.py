"""Every kind of ``benchmark=`` behind one interface: fit on some rows, predict at some points."""
