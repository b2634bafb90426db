use nishan::device::{self, Rows};
use nishan::ops::layer_norm::{LayerNorm, layer_norm};
use nishan::parameter::Parameters;
use nishan::tape::Mode;

use super::{Case, check};
use crate::devices::{assert_close, on_every_device};

#[test]
fn the_op() {
    for (rows, columns) in [(1, 5), (9, 37), (300, 70)] {
        check(|case| {
            let rows = case.rows(rows);
            let input = case.input(rows, columns);
            let gain = case.weight(1, columns);
            let bias = case.weight(1, columns);
            // The second use adds to the gradients of the first.
            let once = layer_norm(&mut case.tape, &input, &gain, &bias, 1e-5).unwrap();
            layer_norm(&mut case.tape, &once, &gain, &bias, 0.1).unwrap()
        });
    }
}

#[test]
fn a_new_layer_standardises_each_row() {
    on_every_device(|device| {
        let mut parameters = Parameters::default();
        let layer = LayerNorm::new(&mut parameters, "norm", 4, 0.0);
        parameters
            .allocate(device, |parameter| {
                Ok::<_, device::Error>(parameter.initial(1).into())
            })
            .unwrap();
        let mut case = Case::new(device, Mode::Train);
        let input = case.tape.tensor(Rows::Fixed(1), 4).unwrap();
        input.upload(&[1001.0, 1005.0, 1001.0, 1005.0]).unwrap();
        let input = case.tape.parameter(&input, None).unwrap();
        let output = layer.forward(&mut case.tape, &input).unwrap();
        case.run();
        assert_close(
            &case.download(&output.value),
            &[-1.0, 1.0, -1.0, 1.0],
            1e-5,
            &device.name(),
        );
        assert!(parameters.keys().eq(["norm.weight", "norm.bias"]));
    });
}
