"""Tests that put the real binary between other projects' libraries."""
