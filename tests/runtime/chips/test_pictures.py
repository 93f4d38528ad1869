import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from sar_runtime.chips.readers import colourmaps
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "misnamed.jpg"


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *(("PNG", mode) for mode in ("L", "LA", "RGB", "RGBA", "I;16")),
        *(("PPM", mode) for mode in ("L", "RGB", "I;16")),
        *(("BMP", mode) for mode in ("L", "RGB", "RGBA")),
        *(("TIFF", mode) for mode in ("L", "LA", "RGB", "RGBA", "I", "F")),
    ],
)
def test_grey_in_any_mode(kind, mode, path, chip, centre, one):
    image = Image.fromarray(chip.astype("u2") if mode == "I;16" else chip)
    image.convert(mode).save(path, kind)
    assert np.array_equal(one(path), centre)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF"])
def test_a_palette_is_looked_up(kind, path, chip, centre, one):
    levels = np.random.default_rng(1).permutation(256).astype("u1")
    image = Image.fromarray(np.argsort(levels).astype("u1")[chip])
    image.putpalette(np.repeat(levels, 3).tobytes())
    image.save(path, kind)
    assert np.array_equal(one(path, ChipSpec(64, eight_bit=True)), centre)


@pytest.mark.parametrize(("grey", "alpha"), [(1, 0), (1, 1), (3, 0), (3, 1)])
def test_16_bit_png_keeps_its_low_bits(grey, alpha, path, chip, centre, one):
    deep = chip.astype("u2") + 300
    bands = [deep] * grey + [np.full_like(deep, 65535)] * alpha
    path.write_bytes(imagecodecs.png_encode(np.dstack(bands)))
    assert np.array_equal(one(path), centre + 300)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "JPEG"])
def test_colour_is_refused_until_a_band_is_picked(kind, path, chip, one):
    Image.fromarray(np.dstack([chip, 255 - chip, chip])).save(path, kind)
    with pytest.raises(InvalidChipError, match=r"colour.*`band`"):
        one(path)
    with Image.open(path) as image:
        assert np.array_equal(one(path, band=2), np.asarray(image)[8:72, 4:68, 1])


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF"])
def test_a_one_bit_image_is_a_mask(kind, path, chip, one):
    Image.fromarray(chip > 40).save(path, kind)
    with pytest.raises(InvalidChipError, match="mask"):
        one(path)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_pixels_are_pillows(mode, progressive, path, chip, one):
    large = np.tile(chip, (4, 4))
    Image.fromarray(large).convert(mode).save(path, quality=95, progressive=progressive)
    with Image.open(path) as image:
        expected = np.asarray(image.convert("L"))[128:192, 112:176]
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(found, expected) for found in pool.map(one, [path] * 16))


def test_a_jpeg_with_a_hole_is_invalid(path, chip, one):
    Image.fromarray(chip).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:900] + data[1400:])
    with pytest.raises(InvalidChipError, match="damaged"):
        one(path)


def test_padding_in_a_jpeg_is_no_damage(path, chip, one):
    Image.fromarray(chip).save(path)
    data, whole = path.read_bytes(), one(path)
    path.write_bytes(data[:-2] + bytes(16) + data[-2:])
    assert np.array_equal(one(path), whole)
    for damaged in (data[:-2] + data[900:1400], data[:-400] + bytes(3000)):
        path.write_bytes(damaged + data[-2:])
        with pytest.raises(InvalidChipError, match="damaged"):
            one(path)


def test_a_jpeg_with_unusual_chroma_sampling(path, chip, one):
    # With one 32×16 block of luminance to each of chroma: 4:1:0.
    def bits(value):
        size = abs(value).bit_length()
        return f"{size:04b}" + (f"{value + (2**size - 1) * (value < 0):0{size}b}" if size else "")

    def segment(marker, body):
        return bytes([255, marker]) + struct.pack(">H", len(body) + 2) + body

    levels = chip[:8, :8].astype(int)
    steps = np.diff(levels.reshape(4, 2, 2, 4).swapaxes(1, 2).ravel(), prepend=128).reshape(-1, 8)
    scan = "".join(bits(step) + "0" for unit in steps.tolist() for step in (*unit, 0, 0))
    scan += "1" * (-len(scan) % 8)
    scan = int(scan, 2).to_bytes(len(scan) // 8, "big").replace(b"\xff", b"\xff\0")
    head = b"\xff\xd8" + b"".join(
        [
            segment(0xDB, bytes([0] + [8] * 64)),
            segment(0xC0, bytes([8, 0, 64, 0, 64, 3, 1, 0x42, 0, 2, 0x11, 0, 3, 0x11, 0])),
            segment(0xC4, bytes([0, 0, 0, 0, 12, *[0] * 12, *range(12)])),
            segment(0xC4, bytes([0x10, 1, *[0] * 15, 0])),
            segment(0xDA, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])),
        ]
    )
    path.write_bytes(head + scan + b"\xff\xd9")
    assert np.array_equal(one(path), np.kron(levels, np.ones((8, 8))))
    path.write_bytes(head + scan[:30] + scan[60:] + b"\xff\xd9")
    with pytest.raises(InvalidChipError, match="damaged"):
        one(path)


@pytest.mark.parametrize("name", colourmaps.NAMES)
def test_a_colour_map_is_turned_back(name, path, chip, one):
    imsave = pytest.importorskip("matplotlib.image").imsave
    chip[10:14, 4:68] = np.arange(256).reshape(4, 64)
    centre = chip[8:72, 4:68]
    pixels = np.ma.masked_array(chip, np.indices(chip.shape)[1] < 10)
    imsave(path, chip, cmap=name, format="png")
    assert np.abs(one(path) - centre).max() <= 3
    assert (one(path) == centre).mean() > 0.95
    whole = one(path)
    imsave(path, pixels, cmap=name, format="png", vmin=0, vmax=255)
    assert_left_edge_is_background(one(path), whole)


def test_a_reversed_colour_map_is_not_read_as_a_negative(path, chip, one):
    pytest.importorskip("matplotlib.image").imsave(path, chip, cmap="viridis_r", format="png")
    with pytest.raises(InvalidChipError, match="reversed"):
        one(path)


@pytest.mark.parametrize("kind", [{"imagej": True, "byteorder": ">"}, {}])
def test_a_stack_behind_one_page(kind, path, chip, centre, load):
    tifffile.imwrite(path, np.stack([chip + np.uint16(n) for n in range(5)]), truncate=True, **kind)
    assert np.array_equal(list(load(path).values()), [centre + n for n in range(5)])
    path.write_bytes(path.read_bytes()[: -chip.size * 3])
    assert "truncated" in str(list(load(path).values())[-1])


@pytest.mark.parametrize("imagej", [False, True])
def test_a_pair_split_into_pages_is_not_two_chips(imagej, path, chip, centre, one):
    tifffile.imwrite(path, np.stack([~chip, chip]), imagej=imagej)
    with pytest.raises(InvalidChipError, match="two polarisations"):
        one(path)
    assert np.array_equal(one(path, band=2), centre)


def test_a_png_that_fails_its_checksum_is_invalid(path, chip, one):
    Image.fromarray(chip).save(path, "PNG")
    data = bytearray(path.read_bytes())
    data[-13] ^= 1
    path.write_bytes(data)
    with pytest.raises(InvalidChipError, match="checksum"):
        one(path)


def test_an_animation_is_not_judged_by_its_first_frame(path, chip, one):
    Image.fromarray(chip).save(path, "PNG", save_all=True, append_images=[Image.fromarray(~chip)])
    with pytest.raises(InvalidChipError, match="animated"):
        one(path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_orientation_is_a_viewers(kind, orientation, path, chip, one):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(chip).save(path, "PNG" if kind == "TIFF" else kind, exif=exif)
    with Image.open(path) as image:
        shown = np.asarray(ImageOps.exif_transpose(image))
    if kind == "TIFF":
        tifffile.imwrite(path, chip, extratags=[(274, "H", 1, orientation)])
    top, left = ((side - 64) // 2 for side in shown.shape)
    assert np.array_equal(one(path), shown[top : top + 64, left : left + 64])


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u2", {"byteorder": ">"}),
        ("i2", {"compression": "lzw", "predictor": True}),
        ("f4", {"compression": "lzw", "predictor": True, "byteorder": ">"}),
        ("f4", {"compression": "zlib", "tile": (32, 32)}),
        ("f8", {"compression": "zstd", "bigtiff": True}),
        ("u1", {"compression": "packbits", "rowsperstrip": 7}),
        ("u2", {"compression": "lzma"}),
        ("f2", {}),
        ("c8", {}),
        ("c16", {"byteorder": ">"}),
    ],
)
def test_tiff_encodings(dtype, options, path, chip, centre, one):
    tifffile.imwrite(path, chip.astype(dtype), **options)
    assert np.array_equal(one(path), centre)


def test_complex_integer_tiff(path, chip, centre, one):
    pairs = np.dstack([chip.astype("<i2") * 3, chip.astype("<i2") * -4])
    tifffile.imwrite(path, pairs.view("<i4")[..., 0], metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["SampleFormat"].overwrite(5)
    assert np.array_equal(one(path), centre * 5)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_white_is_zero(dtype, path, chip, centre, one):
    tifffile.imwrite(path, ~chip.astype(dtype), photometric="miniswhite")
    assert np.array_equal(one(path), centre)


def test_cmyk_is_refused(path, chip, one):
    Image.fromarray(chip).convert("CMYK").save(path, "TIFF")
    with pytest.raises(InvalidChipError, match="SEPARATED"):
        one(path)


@pytest.mark.parametrize(("axis", "planes"), [(2, "contig"), (0, "separate"), (2, None), (0, None)])
def test_two_bands_however_they_are_laid_out(axis, planes, path, chip, centre, one):
    pair = np.stack([chip * -3.0, chip * 4.0], axis)
    tifffile.imwrite(path, pair, photometric="minisblack", planarconfig=planes)
    assert np.array_equal(one(path, band=2), centre * 4)
    assert np.array_equal(one(path, iq=True), centre * 5)


def test_pages_are_chips_and_a_bad_one_leaves_the_rest(path, chip, centre, load):
    with tifffile.TiffWriter(path) as tiff:
        for page in (chip, np.zeros((8, 2000), "u1"), chip * 2.0):
            tiff.write(page, metadata=None)
    loaded = load(path)
    assert list(loaded) == ["[0]", "[1]", "[2]"]
    assert "scene" in str(loaded["[1]"])
    assert np.array_equal(loaded["[2]"], centre * 2)

    with tifffile.TiffFile(path) as tiff:
        second = tiff.pages[1].offset
    path.write_bytes(path.read_bytes()[:second])
    loaded = load(path)
    assert np.array_equal(loaded["[0]"], centre)
    assert "truncated" in str(loaded[""])


def test_pages_that_form_a_loop_end(path, chip, load):
    tifffile.imwrite(path, chip, metadata=None)
    with tifffile.TiffFile(path) as tiff:
        link = tiff.pages.next_page_offset
    data = path.read_bytes()
    path.write_bytes(data[:link] + data[4:8] + data[link + 4 :])
    assert "damaged" in str(load(path)[""])


def assert_left_edge_is_background(fitted, centre):
    assert np.array_equal(fitted[:, 6:], centre[:, 6:])
    assert np.ptp(fitted[:, :6]) == 0
    assert fitted[0, 0] == pytest.approx(np.median(centre), rel=0.2)


def test_overviews_are_no_chips_and_a_mask_is_no_data(path, chip, centre, one):
    valid = np.ones(chip.shape, bool)
    valid[:, :10] = False
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(chip, metadata=None)
        tiff.write(chip[::2, ::2], subfiletype=1, metadata=None)
        tiff.write(valid, subfiletype=4, photometric="mask", metadata=None)
        tiff.write(valid[::2, ::2], subfiletype=5, photometric="mask", metadata=None)
    assert_left_edge_is_background(one(path), centre)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_transparent_pixels_are_no_data(kind, path, chip, centre, one):
    alpha = np.full_like(chip, 255)
    alpha[:, :10] = 0
    Image.fromarray(np.dstack([chip, chip, chip, alpha])).save(path, kind)
    assert_left_edge_is_background(one(path), centre)


@pytest.mark.parametrize(
    ("dtype", "text"),
    [("f4", "nan"), ("i2", "-9999"), ("f4", "-3.40282346638529e+38"), ("u1", "0"), ("u2", "65535")],
)
def test_no_data_is_background_unless_it_hides_the_target(dtype, text, path, chip, centre, one):
    pixels = chip.astype(dtype)
    pixels[:, :10] = float(text)
    tifffile.imwrite(path, pixels, extratags=[(42113, "s", 0, text)])
    assert_left_edge_is_background(one(path), centre)
    pixels[:, :36] = float(text)
    tifffile.imwrite(path, pixels, extratags=[(42113, "s", 0, text)])
    with pytest.raises(InvalidChipError, match="50% of its centre is no-data"):
        one(path)


def test_a_shadow_is_not_taken_for_a_no_data_of_zero(path, chip, one):
    chip[25:50, 25:50] = 0
    tifffile.imwrite(path, chip, extratags=[(42113, "s", 0, "0")])
    assert np.array_equal(one(path), chip[8:72, 4:68])


def test_gdal_scale_and_offset_apply(path, chip, centre, one):
    items = "".join(
        f'<Item name="{role.upper()}" sample="0" role="{role}">{value}</Item>'
        for role, value in (("scale", 0.5), ("offset", 3))
    )
    tags = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    tifffile.imwrite(path, chip, extratags=tags)
    assert np.array_equal(one(path), centre / 2 + 3)


def claiming(kind, side, chip):
    """A small file whose header claims side×side pixels."""
    file = io.BytesIO()
    Image.fromarray(chip).save(file, kind)
    data = bytearray(file.getvalue())
    if kind == "PNG":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif kind == "BMP":
        struct.pack_into("<ii", data, 18, side, side)
    elif kind == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    else:
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            for name in ("ImageWidth", "ImageLength"):
                struct.pack_into("<I", data, tiff.pages[0].tags[name].valueoffset, side)
    return data


@pytest.mark.parametrize("kind", ["PNG", "BMP", "JPEG", "TIFF"])
def test_a_huge_header_is_refused_before_decoding(kind, path, chip, one):
    path.write_bytes(claiming(kind, 60_000, chip))
    with pytest.raises(InvalidChipError, match="60000×60000 px is a scene"):
        one(path)
    with pytest.raises(InvalidChipError, match="limit is 256 MiB"):
        one(path, max_side=100_000)


def test_max_side_moves_the_limit(path, chip, one):
    Image.fromarray(np.tile(chip, (13, 1))).save(path, "PNG")
    with pytest.raises(InvalidChipError, match="scene"):
        one(path)
    assert one(path, max_side=1040).shape == (64, 64)


def test_4_bit_png_spans_the_8_bit_range(path, chip, one):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    levels = chip >> 4
    rows = np.pad(levels[:, ::2] << 4 | levels[:, 1::2], ((0, 0), (1, 0)))
    header = struct.pack(">IIBBBBB", 72, 80, 4, 0, 0, 0, 0)
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    assert np.array_equal(one(path), levels[8:72, 4:68] * 17)


def test_jpeg_inside_tiff(path, chip, centre, one):
    tifffile.imwrite(
        path, np.dstack([chip] * 3), compression="jpeg", compressionargs={"level": 100}
    )
    assert np.abs(one(path) - centre).max() <= 2
