//! A spec for other readers: as text for people, and as a dissector for Wireshark.
