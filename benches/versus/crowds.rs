//! Costs that could grow with the number of clients or scripts, at ten times their usual numbers.

use lastwrite_testkit::servers::{Client, Program, Server, wait_until};

use crate::meter::seconds;
use crate::table::{Figure, Target};
use crate::traffic::{fill, request};

const CONSUMERS: usize = 1000;
const CROWD: usize = 5000;
const SCRIPTS: usize = 20_000;
const REPLICAS: usize = 30;

pub(crate) fn crowds(program: Program) -> Vec<Figure> {
    let server = Server::start(program, "--tcp-backlog 4096");
    let mut figures = Vec::new();
    let mut row = |label, action: &mut dyn FnMut()| {
        figures.push(Figure::cost(label, 1000.0 * seconds(action), Target::Times(0.5)));
    };
    let mut writer = server.client();
    let mut all_wait = |count: usize| {
        let line = format!("blocked_clients:{count}\r");
        wait_until("all are blocked", || writer.text("INFO clients").contains(&line));
    };

    let mut crowd = connect(&server, CONSUMERS);
    server.run("XGROUP CREATE jobs group $ MKSTREAM");
    row("1,000 consumers join one stream (ms)", &mut || {
        send(&mut crowd, |it| {
            format!("XREADGROUP GROUP group c{it} COUNT 1 BLOCK 0 STREAMS jobs >")
        });
        all_wait(CONSUMERS);
    });
    row("Each gets an entry, which is acknowledged (ms)", &mut || {
        pipe(&server, CONSUMERS, |it| format!("XADD jobs 1-{it} a b"));
        pipe(&server, CONSUMERS, |it| format!("XACK jobs group 1-{it}"));
    });

    crowd = connect(&server, CROWD);
    row("5,000 clients block on one list, and are served (ms)", &mut || {
        send(&mut crowd, |_| "BLPOP list 0".to_owned());
        all_wait(CROWD);
        pipe(&server, CROWD, |it| format!("RPUSH list {it}"));
        receive(&mut crowd);
    });
    row("They watch a key that is written 5,000 times (ms)", &mut || {
        send(&mut crowd, |_| "WATCH hot".to_owned());
        receive(&mut crowd);
        pipe(&server, CROWD, |it| format!("SET hot {it}"));
    });
    row("They subscribe to a channel, and get 100 messages (ms)", &mut || {
        send(&mut crowd, |_| "SUBSCRIBE news".to_owned());
        receive(&mut crowd);
        pipe(&server, 100, |it| format!("PUBLISH news {it}"));
    });
    row("1,000 messages pass their 5,000 patterns (ms)", &mut || {
        send(&mut crowd, |it| format!("PSUBSCRIBE user:{it}:*"));
        wait_until("all have subscribed", || server.info("pubsub_patterns") == CROWD.to_string());
        pipe(&server, 1000, |it| format!("PUBLISH user:{it}:mail hello"));
    });

    crowd = connect(&server, CONSUMERS);
    send(&mut crowd, |_| "WAIT 1 0".to_owned());
    all_wait(CONSUMERS);
    row("5,000 writes, one by one, while 1,000 clients WAIT (ms)", &mut || {
        let mut client = server.client();
        (0..CROWD).for_each(|it| _ = client.run(&format!("SET key {it}")));
    });
    drop(crowd);

    row("20,000 different scripts (ms)", &mut || {
        pipe(&server, SCRIPTS, |it| format!("EVAL return({it}) 0"));
    });

    let flags = format!("--replicaof 127.0.0.1 {}", server.port);
    let replicas = Vec::from_iter((0..REPLICAS).map(|_| Server::start(program, &flags)));
    replicas.iter().for_each(|replica| replica.wait_for_info("master_link_status", "up"));
    let mut client = server.client();
    let mut confirm = || _ = (client.run("SET last 1"), client.run(&format!("WAIT {REPLICAS} 0")));
    confirm();
    row("50,000 writes reach 30 replicas (ms)", &mut || {
        pipe(&server, 50_000, |it| format!("SET key:{it} value"));
        confirm();
    });
    figures
}

fn connect(server: &Server, count: usize) -> Vec<Client> {
    let connected = (0..count).map(|_| server.client());
    connected.map(|mut client| (client.run("PING"), client).1).collect()
}

fn send(crowd: &mut [Client], command: impl Fn(usize) -> String) {
    for (number, client) in crowd.iter_mut().enumerate() {
        client.send(&[command(number)]).unwrap();
    }
}

fn receive(crowd: &mut [Client]) {
    crowd.iter_mut().for_each(|client| _ = client.receive().unwrap());
}

fn pipe(server: &Server, count: usize, command: impl Fn(usize) -> String) {
    let words = |line: String| request(&Vec::from_iter(line.split(' ').map(str::as_bytes)));
    fill(server, (0..count).map(command).map(words));
}
