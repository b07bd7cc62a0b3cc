"""An image on the backend whose dehazing is applied only at the sizes and in the regions that are requested."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from usv_derain.core.frames import Size, get_size
from usv_derain.geometry.affine import Affine, make_scaling
from usv_derain.inference.protocol import Backend, Buffer, GraphRunner, RunContext
from usv_derain.inference.resizing import resize_by_halving

# Full-size maps take 28 bytes per pixel, so larger frames are processed in horizontal bands.
MAX_BAND_PIXELS = 2048 * 1152


@dataclass(frozen=True)
class HazeMaps:
    buffers: Sequence[Buffer]  # gain, offset and, for the published image, compression
    run_apply_graph: GraphRunner

    def apply_resized(self, context: RunContext, pixels: Buffer, resized: Iterable[Buffer]) -> Buffer:
        return self.run_apply_graph(context, pixels, *resized)[0]


@dataclass(frozen=True)
class LazyImage:
    backend: Backend
    pixels: Buffer
    # The maps for the detector's inputs, and those for the published image, which also restore the exposure.
    haze_maps: HazeMaps | None = None
    output_maps: HazeMaps | None = None

    def render_output(self, context: RunContext) -> Buffer:
        return LazyImage(self.backend, self.pixels, self.output_maps).render_pixels(context)

    def render_pixels(self, context: RunContext, size: Size | None = None) -> Buffer:
        backend, maps = self.backend, self.haze_maps
        height, width = size or get_size(self.pixels)
        pixels = resize_by_halving(backend.resize_image, self.pixels, (height, width))
        if maps is None:
            return pixels

        def apply_maps(band: Buffer, band_maps: Iterable[Buffer]) -> Buffer:
            return maps.apply_resized(context, band, (backend.resize_image(each, get_size(band)) for each in band_maps))

        band_height = MAX_BAND_PIXELS // width
        if height <= band_height:
            return apply_maps(pixels, maps.buffers)
        tall_maps = [backend.resize_image(each, (height, each.shape[1])) for each in maps.buffers]
        restored = backend.array_module.empty_like(pixels)
        for top in range(0, height, band_height):
            rows = slice(top, top + band_height)
            restored[rows] = apply_maps(pixels[rows], (each[rows] for each in tall_maps))
        return restored

    def render_region(self, context: RunContext, to_frame: Affine, size: Size) -> Buffer:
        """Render an image of `size`, whose coordinates `to_frame` maps into the frame."""

        def warp(buffer: Buffer) -> Buffer:
            return self.backend.warp_image(
                buffer, make_scaling(get_size(self.pixels), get_size(buffer)) @ to_frame, size
            )

        pixels, maps = warp(self.pixels), self.haze_maps
        return maps.apply_resized(context, pixels, map(warp, maps.buffers)) if maps else pixels
