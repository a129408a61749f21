"""All that recording knows of the private parts of Pillow, torchvision and torch."""

import sys
from typing import Any

import PIL
from PIL import Image

from stoker._torch import torch

PILLOW_MAJOR = int(PIL.__version__.split(".")[0])
_HOST = torch.device("cpu")
_GUARD_ADDRESS = getattr(torch._C, "_set_storage_data_ptr_access_error_msg", None)
# It begins as torch's own message does.
_NO_ADDRESS = "Cannot access data pointer of a tensor that Stoker has deferred"
_PLAIN = Image.new("L", (1, 1))
MODE = "_mode" if "_mode" in vars(_PLAIN) else "mode"
IMAGE_ATTRIBUTES = frozenset({*vars(_PLAIN), "im", "mode", "size", "readonly"})
HARMLESS_IMAGE_ATTRIBUTES = ("_exclusive_fp", "_exif")

# torchvision's functions that go through NumPy or through several of torch's calls.
ON_PILLOW = "torchvision.transforms._functional_pil"
ON_TENSORS = "torchvision.transforms._functional_tensor"
V2_MISC = "torchvision.transforms.v2.functional._misc"
COLLATION = "torch.utils.data._utils.collate"
V2_GEOMETRY = "torchvision.transforms.v2.functional._geometry"
V2_CONTAINER = "torchvision.transforms.v2._container"
V2_TRANSFORM = "torchvision.transforms.v2._transform"


# Earlier versions resolve links in the name that an image keeps.
KEEPS_PATH_AS_GIVEN = PILLOW_MAJOR >= 12


def missing_part() -> str | None:
    """Why these versions cannot be recorded."""
    is_known = {MODE, "_size", "_exif", "info"} <= vars(_PLAIN).keys()
    if not is_known or not hasattr(Image, "Resampling") or PILLOW_MAJOR < 10:
        return f"Pillow {PIL.__version__} keeps an image in a way that Stoker does not know"
    if not hasattr(torch.Tensor, "_make_wrapper_subclass") or not hasattr(
        torch._C, "_set_throw_on_mutable_data_ptr"
    ):
        return f"torch {torch.__version__} has no tensors without memory"
    return None


def copy_of_info(image: Any) -> Any:
    return image._copy_info() if hasattr(Image.Image, "_copy_info") else image.info.copy()


def empty_exif(image: Any) -> Any:
    if image._exif is None:
        image._exif = Image.Exif()
    return image._exif


def loaded_with(header: Any, pixels: Any) -> Any:
    """An image file as load() would leave it."""
    image = object.__new__(type(header))
    vars(image).update(vars(header), tile=[], fp=None, info=dict(header.info))
    image.im, image.readonly = pixels.im, 0
    return image


def tensor_without_memory(kind: Any, shape: Any, strides: Any, offset: int, dtype: Any) -> Any:
    tensor = torch.Tensor._make_wrapper_subclass(
        kind, shape, strides, offset, dtype=dtype, device=_HOST
    )
    # Compiled code that takes its address would crash. Earlier versions guard only writes.
    if _GUARD_ADDRESS is not None:
        _GUARD_ADDRESS(torch._C._storage_id(tensor), _NO_ADDRESS)
    else:
        torch._C._set_throw_on_mutable_data_ptr(tensor)
    return tensor


def is_about_missing_memory(error: Exception) -> bool:
    return isinstance(error, RuntimeError) and "Cannot access data pointer" in str(error)


def as_ordinary(tensor: Any, kind: type) -> Any:
    """For a tensor with memory that has been given a deferred tensor's class."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunctionSubclass():
        return torch.Tensor.as_subclass(tensor, kind)


def ask_tensor_itself(function: Any, args: Any, kwargs: Any) -> Any:
    with torch._C.DisableTorchFunctionSubclass():
        return function(*args, **kwargs)


def has_stock_rand() -> bool:
    """Whether torch.rand() is torch's own, and gives float32 on the host."""
    return (
        torch.rand is torch._C._VariableFunctions.rand
        and torch.get_default_dtype() is torch.float32
        # torch.set_default_device() goes on this stack.
        and not torch._C._len_torch_function_stack()
    )


def is_plain_torchvision_kind(kind: type) -> bool:
    """Whether it is an image or a mask, on which torch's functions give plain tensors."""
    module: Any = sys.modules.get("torchvision.tv_tensors")
    if module is None or kind not in (module.Image, module.Mask):
        return False
    return not module._torch_function_helpers._must_return_subclass()


def interpolation_mode(given: Any) -> Any:
    return sys.modules[V2_GEOMETRY]._check_interpolation(given)


def resizes_bytes_natively(interpolation: Any) -> bool:
    native = getattr(sys.modules[V2_GEOMETRY], "_do_native_uint8_resize_on_cpu", None)
    return bool(native(interpolation)) if native else interpolation.value == "bilinear"


def resized_size(before: tuple[int, int], size: Any, max_size: Any) -> Any:
    return sys.modules[V2_GEOMETRY]._compute_resized_output_size(
        before, size=size, max_size=max_size
    )
