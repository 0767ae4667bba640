//! The commands that only show that the server is there.

use crate::{Call, Error};

pub(crate) fn ping(call: &mut Call) -> Result<(), Error> {
    match call.args.len() {
        1 => call.reply.simple("PONG"),
        2 => call.reply.bulk(&call.args[1]),
        _ => return Err(Error::Arity("ping")),
    }
    Ok(())
}

pub(crate) fn echo(call: &mut Call) -> Result<(), Error> {
    call.reply.bulk(&call.args[1]);
    Ok(())
}

pub(crate) fn time(call: &mut Call) -> Result<(), Error> {
    let (seconds, micros) = (call.now.0.div_euclid(1000), call.now.0.rem_euclid(1000) * 1000);
    call.reply.array(2);
    for part in [seconds, micros] {
        call.reply.bulk(itoa::Buffer::new().format(part));
    }
    Ok(())
}
