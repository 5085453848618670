//! A published model's preparation of a picture, against plain sums.

use fastrand::Rng;
use firesteel::image::{Colours, Filter, Header, Normalisation, Picture, Resizer, Scaling};
use firesteel::simd::Isa;

/// One scaled pixel of a line, by a triangle that widens as the line shrinks.
fn scaled(line: &[f64], len: usize, pixel: usize) -> f64 {
    let scale = line.len() as f64 / len as f64;
    let centre = (pixel as f64 + 0.5) * scale;
    let weight = |at: usize| (1.0 - (at as f64 + 0.5 - centre).abs() / scale.max(1.0)).max(0.0);
    let total: f64 = (0..line.len()).map(weight).sum();
    let sum: f64 = line.iter().enumerate().map(|(at, value)| value * weight(at)).sum();
    (sum / total + 1e-3).round()
}

#[test]
fn a_frame_is_the_centre_of_the_scaled_picture() {
    let mut rng = Rng::with_seed(3);
    for (height, width) in [(1, 1), (3, 200), (37, 5), (50, 91)] {
        let bytes = Vec::from_iter((0..3 * height * width).map(|_| rng.u8(..)));
        let mut expected = vec![];
        for (colour, y, x) in (0..3 * 9 * 11).map(|at| (at / 99, at / 11 % 9, at % 11)) {
            let across = |line: &[u8]| {
                let plane = line[colour..].iter().step_by(3).map(|&byte| f64::from(byte));
                scaled(&Vec::from_iter(plane), 15, x + 2)
            };
            let column = Vec::from_iter(bytes.chunks(3 * width).map(across));
            expected.push((scaled(&column, 11, y + 1) - 10.0 * colour as f64) / 2.0);
        }
        let resizer = Resizer {
            size: [9, 11],
            scaling: Scaling::ToSize([11, 15]),
            filter: Filter::Bilinear,
            rounds_crop_to_even: false,
        };
        let normalisation = Normalisation { means: [0.0, 10.0, 20.0], deviations: [2.0; 3] };
        for isa in Isa::supported() {
            let header = Header { height, width, colours: Colours::Rgb, is_16_bit: false };
            let mut picture = Picture::blank(header).unwrap();
            picture.bytes.copy_from_slice(&bytes);
            let values = resizer.resize_like_pillow(isa, picture, &normalisation).unwrap();
            let values = Vec::from_iter(values.iter().map(|&value| f64::from(value)));
            assert_eq!(values, expected, "{height} by {width} on {}", isa.name());
        }
    }
}
