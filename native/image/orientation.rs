//! Reads the orientation from an image's metadata, and maps upright pixels to stored ones.

use image::metadata::Orientation;

/// As in Pillow, XMP is used only if EXIF has no orientation. Metadata that cannot be parsed does
/// not spoil the pixels, so it is treated as absent.
pub fn from_metadata(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> Orientation {
    // This prefix belongs to JPEG, but some writers copy it into other formats.
    exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif))
        .and_then(Orientation::from_exif_chunk)
        .or_else(|| from_xmp(xmp?))
        .unwrap_or(Orientation::NoTransforms)
}

/// XMP may hold the orientation as an XML attribute or as an element.
fn from_xmp(xmp: &[u8]) -> Option<Orientation> {
    let number =
        (0..xmp.len()).find_map(|at| match xmp[at..].strip_prefix(b"tiff:Orientation")? {
            [b'=', b'"' | b'\'', digit @ b'0'..=b'9', ..] | [b'>', digit @ b'0'..=b'9', ..] => {
                Some(digit - b'0')
            }
            _ => None,
        });
    Orientation::from_exif(number?)
}

/// Swaps a height and a width if the orientation includes a quarter turn.
pub fn rotated_size(orientation: Orientation, [height, width]: [usize; 2]) -> [usize; 2] {
    use Orientation::*;
    match orientation {
        Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => [width, height],
        _ => [height, width],
    }
}

/// Finds each pixel of the upright image among the stored pixels.
pub struct UprightOrder {
    /// The height and the width of the upright image.
    pub size: [usize; 2],
    top_left: isize,
    row_step: isize,
    column_step: isize,
}

impl UprightOrder {
    pub fn new(orientation: Orientation, stored_size: [usize; 2]) -> Self {
        let [height, width] = stored_size.map(|side| side as isize);
        let (right, bottom) = (width - 1, (height - 1) * width);
        let (top_left, row_step, column_step) = match orientation {
            Orientation::NoTransforms => (0, width, 1),
            Orientation::FlipHorizontal => (right, width, -1),
            Orientation::FlipVertical => (bottom, -width, 1),
            Orientation::Rotate180 => (bottom + right, -width, -1),
            Orientation::Rotate90FlipH => (0, 1, width),
            Orientation::Rotate270 => (right, -1, width),
            Orientation::Rotate90 => (bottom, 1, -width),
            Orientation::Rotate270FlipH => (bottom + right, -1, -width),
        };
        Self { size: rotated_size(orientation, stored_size), top_left, row_step, column_step }
    }

    pub fn stored_index(&self, y: usize, x: usize) -> usize {
        (self.top_left + y as isize * self.row_step + x as isize * self.column_step) as usize
    }
}
