from stoker._core import shortened

__all__ = ["ConfigError", "Error", "SampleError", "ServiceError"]


class Error(Exception):
    """Base of all that Stoker raises."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(brief(arg) if isinstance(arg, str) else arg for arg in args))


def brief(message: str) -> str:
    whole = message.encode(errors="surrogatepass")
    return shortened(whole).decode(errors="surrogatepass")


class ConfigError(Error, ValueError):
    """The request cannot work as it stands: arguments, transforms, dataset or resume state."""


class SampleError(Error):
    """A sample cannot be read or decoded. The message holds its path."""


class ServiceError(Error):
    """The daemon, the machine or the GPU failed, or a wait ran past its deadline."""


for _kind in (Error, ConfigError, SampleError, ServiceError):
    _kind.__module__ = "stoker"
