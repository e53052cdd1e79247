"""Networks from 32 × 32 images to a map of features.

`width` scales their channels. A `first_stride` of 2 halves the side of every map.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras_nlp
from keras import layers

# Expansion, channels, blocks and stride. Two of ImageNet's five halvings are left out.
_MOBILENET = [
    (1, 16, 1, 1),
    (6, 24, 2, 1),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
# Channels of the 1 × 1 branch, the two steps of the 3 × 3 and the 5 × 5 branch, and the pool's.
_GOOGLENET = [
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
]
_MOMENTUM = 0.9  # Keras's 0.99 lags behind in short runs


def mobilenet(x: Any, width: float, first_stride: int, normalised: bool = True) -> Any:
    """MobileNetV2 (Sandler et al., 2018)."""

    def unit(x: Any, layer: layers.Layer, linear: bool = False) -> Any:
        x = layers.BatchNormalization(momentum=_MOMENTUM)(layer(x)) if normalised else layer(x)
        return x if linear else layers.ReLU(6.0)(x)

    def convolution(
        filters: int, size: int = 1, stride: int = 1, start: str = "he_normal"
    ) -> layers.Layer:
        return layers.Conv2D(
            filters, size, stride, "same", use_bias=not normalised, kernel_initializer=start
        )

    x = unit(x, convolution(_scaled(32, width), 3, first_stride))
    for expansion, channels, blocks, leading in _MOBILENET:
        for stride in [leading] + [1] * (blocks - 1):
            inner = x if expansion == 1 else unit(x, convolution(x.shape[-1] * expansion))
            # Keras's initializers count every channel as an input of a depthwise filter.
            start = {"class_name": "RandomNormal", "config": {"stddev": (2 / 9) ** 0.5}}
            depthwise = layers.DepthwiseConv2D(
                3, stride, "same", use_bias=not normalised, depthwise_initializer=start
            )
            projection = convolution(_scaled(channels, width), start="lecun_normal")
            inner = unit(unit(inner, depthwise), projection, linear=True)
            x = x + inner if x.shape == inner.shape else inner
    return unit(x, convolution(_scaled(1280, width)))


def googlenet(x: Any, width: float, first_stride: int) -> Any:
    """GoogLeNet (Szegedy et al., 2015), with batch normalisation and a stem of one layer."""

    def unit(x: Any, channels: int, size: int = 1, stride: int = 1) -> Any:
        x = layers.Conv2D(_scaled(channels, width), size, stride, "same", use_bias=False)(x)
        return layers.ReLU()(layers.BatchNormalization(momentum=_MOMENTUM)(x))

    x = unit(x, 192, 3, first_stride)
    for index, stage in enumerate(_GOOGLENET):
        x = layers.MaxPooling2D(3, 2, "same")(x) if index else x
        for pointwise, into_three, three, into_five, five, pooled in stage:
            branches = [
                unit(x, pointwise),
                unit(unit(x, into_three), three, 3),
                unit(unit(x, into_five), five, 5),
                unit(layers.MaxPooling2D(3, 1, "same")(x), pooled),
            ]
            x = layers.Concatenate()(branches)
    return x


def resnet18(x: Any, width: float, first_stride: int) -> Any:
    """The stem quarters the image's side, so at a stride of 1 the image is doubled first.

    keras-nlp insists on 64 channels in the first stack, so no stack is narrower.
    """
    filters = [64, *(max(64, _scaled(channels, width)) for channels in (128, 256, 512))]
    x = layers.UpSampling2D(2 // first_stride)(x)
    return keras_nlp.models.ResNetBackbone(
        filters[:1], [7], filters, [2] * 4, [1, 2, 2, 2], "basic_block", image_shape=x.shape[1:]
    )(x)


def vgg16(x: Any, width: float, first_stride: int) -> Any:
    """Its five halvings already end at one pixel, so it takes no other stride."""
    filters = [_scaled(channels, width) for channels in (64, 128, 256, 512, 512)]
    return keras_nlp.models.VGGBackbone([2, 2, 3, 3, 3], filters, image_shape=(32, 32, 3))(x)


def _scaled(channels: int, width: float) -> int:
    return max(8, 8 * round(channels * width / 8))


NETWORKS: dict[str, Callable[[Any, float, int], Any]] = {
    "mobilenet_without_normalisation": functools.partial(mobilenet, normalised=False),
    **{network.__name__: network for network in (mobilenet, googlenet, resnet18, vgg16)},
}
