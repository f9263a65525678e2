"""The record of the public interface, which a change may extend but not break."""
