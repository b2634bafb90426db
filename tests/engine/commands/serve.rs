use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{TRAINED, engine, json_lines, signal};

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(options: &str) -> Server {
        Server::of(
            TRAINED
                .command(&format!("serve --model model --port 0 {options}"))
                .spawn()
                .unwrap(),
        )
    }

    /// Under a limit such as `-n 32`, as the shell's `ulimit` takes it.
    fn start_within(limit: &str, options: &str) -> Server {
        let script = format!(
            "ulimit {limit}; exec \"$0\" serve --model model --port 0 --threads 1 {options}"
        );
        let mut shell = Command::new("sh");
        shell
            .current_dir(&TRAINED.0)
            .arg("-c")
            .arg(script)
            .arg(engine())
            .stderr(Stdio::piped());
        Server::of(shell.spawn().unwrap())
    }

    fn of(mut child: Child) -> Server {
        let first = BufReader::new(child.stderr.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Server {
            address: first.strip_prefix("listening on http://").unwrap().into(),
            child,
        }
    }

    /// A GET, or with a body a POST.
    fn ask(&self, route: &str, body: Option<&str>) -> (u16, Value) {
        let agent: ureq::Agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .into();
        let url = format!("http://{}{route}", self.address);
        let mut response = body
            .map_or_else(
                || agent.get(&url).call(),
                |body| agent.post(&url).send(body),
            )
            .unwrap();
        (
            response.status().as_u16(),
            serde_json::from_reader(BufReader::new(response.body_mut().as_reader())).unwrap(),
        )
    }

    /// A request that holds its place in the queue: the server has asked for its body, which has
    /// not been sent.
    fn begin(&self, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "POST /tag HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        let mut answer = [0; 25];
        stream.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"HTTP/1.1 100 Continue\r\n\r\n");
        stream
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn many_clients_get_what_the_command_gives() {
    let server = Server::start("");
    assert!(server.address.starts_with("127.0.0.1:"));
    assert_eq!(server.ask("/health", None).1["status"], "ok");
    let requests: Vec<String> = TRAINED
        .text("new.txt")
        .lines()
        .map(|line| json!({"text": line, "n_best": 2}).to_string())
        .collect();
    let mut expected = json_lines(
        &TRAINED
            .pipe("tag --model model --n-best 2", requests.join("\n"))
            .0,
    );
    let lines: Vec<Value> = expected
        .iter_mut()
        .map(|sentence| {
            sentence
                .as_object_mut()
                .unwrap()
                .shift_remove("line")
                .unwrap()
        })
        .collect();
    std::thread::scope(|scope| {
        for number in (0..requests.len()).cycle().take(64) {
            let own: Vec<&Value> = expected
                .iter()
                .zip(&lines)
                .filter(|(_, line)| **line == number + 1)
                .map(|(sentence, _)| sentence)
                .collect();
            let server = &server;
            let request = &requests[number];
            scope.spawn(move || assert_eq!(server.ask("/tag", Some(request)), (200, json!(own))));
        }
    });
}

#[test]
fn bad_requests_get_their_status_and_a_reason() {
    let server = Server::start("--max-body 300 --max-queue 1");
    let conflict = r#"{"text": "a", "force": [{"start": 0, "end": 1, "label": "LOC"}], "forbid": [{"start": 0, "end": 1}]}"#;
    for (body, status, reason) in [
        ("not json", 400, "must be JSON"),
        ("[]", 400, "must be JSON"),
        ("{}", 400, "there is no \"text\""),
        (r#"{"tokens": ["a", ""]}"#, 400, "token 2 is empty"),
        (r#"{"text": "a", "n_best": 101}"#, 400, "at most 100"),
        (conflict, 400, "contradict"),
        (
            &json!({"text": "a".repeat(300)}).to_string(),
            413,
            "limit of 300 bytes",
        ),
    ] {
        let (actual, answer) = server.ask("/tag", Some(body));
        assert!(
            actual == status && answer["error"].as_str().unwrap().contains(reason),
            "{body}: {actual} {answer}"
        );
    }
    assert_eq!(
        (
            server.ask("/nothing", None).0,
            server.ask("/tag", Some(r#"{"text": ""}"#))
        ),
        (404, (200, json!([])))
    );
    let _waiting = server.begin("{}");
    assert_eq!(
        (
            server.ask("/tag", Some("{}")).0,
            server.ask("/health", None).0
        ),
        (503, 200)
    );
}

#[test]
#[cfg(unix)]
fn open_requests_are_finished_at_shutdown() {
    let mut server = Server::start("");
    let body = r#"{"text": "She moved to Karachi."}"#;
    let mut open = server.begin(body);
    signal(&server.child, "TERM");
    while TcpStream::connect(&server.address).is_ok() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let mut answer = String::new();
    open.write_all(body.as_bytes())
        .and_then(|()| open.read_to_string(&mut answer))
        .unwrap();
    assert!(
        answer.starts_with("HTTP/1.1 200") && answer.contains("B-LOC"),
        "{answer}"
    );
    assert!(server.child.wait().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn no_field_costs_more_than_the_request_and_its_answer() {
    let server = Server::start_within("-v 1000000", "");
    let lines = "a\n".repeat(30_000);
    let words = vec!["a"; 50_000];
    let spans = |span: &dyn Fn(usize) -> Value| (0..10_000).map(span).collect::<Vec<_>>();
    let nested = spans(&|number| json!({"start": number, "end": 60_000 - number}));
    let whole = spans(&|_| json!({"start": 0, "end": 99_999, "label": "LOC"}));
    let columns: serde_json::Map<_, _> = (2..50_000)
        .map(|number| (number.to_string(), json!(["x"])))
        .collect();
    for (request, status, sentences) in [
        (json!({"id": "x".repeat(250_000), "text": lines}), 413, None),
        (json!({"id": vec![0; 3000], "text": lines}), 413, None),
        (json!({"id": vec![0; 300_000], "text": "a"}), 200, Some(1)),
        (json!({"text": lines, "forbid": nested}), 200, Some(30_000)),
        (json!({"tokens": words, "forbid": whole}), 200, Some(1)),
        (json!({"tokens": words, "force": whole}), 200, Some(1)),
        (
            json!({"tokens": words, "text": "a".repeat(500_000)}),
            200,
            Some(1),
        ),
        (json!({"tokens": ["a"], "columns": columns}), 200, Some(1)),
        (json!({"text": lines, "n_best": 100}), 413, None),
        (json!({"text": "a".repeat(1_000_000)}), 200, Some(1)),
    ] {
        let (actual, answer) = server.ask("/tag", Some(&request.to_string()));
        let keys: Vec<_> = request.as_object().unwrap().keys().collect();
        assert_eq!(
            (actual, answer.as_array().map(Vec::len)),
            (status, sentences),
            "{keys:?}"
        );
    }
}

#[test]
fn large_answers_take_turns_for_memory() {
    let server = Server::start("");
    // Each could be over half of the room that answers share.
    let request = json!({"id": "x".repeat(110_000), "text": "a\n".repeat(1000)}).to_string();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut stream = server.begin(&request);
                stream.write_all(request.as_bytes()).unwrap();
                assert!(std::io::copy(&mut stream, &mut std::io::sink()).unwrap() > 110_000_000);
            });
        }
    });
}

#[test]
fn an_id_comes_back_from_a_text_without_words() {
    let (status, answer) = Server::start("").ask("/tag", Some(r#"{"id": 7, "text": " "}"#));
    assert_eq!(
        (status, &answer[0]["id"], &answer[0]["spans"]),
        (200, &json!(7), &json!([]))
    );
}

#[test]
#[cfg(unix)]
fn silent_connections_are_closed_and_their_descriptors_serve_again() {
    let server = Server::start_within("-n 32", "--idle-timeout 1");
    let connect = |sent: &str| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        stream.write_all(sent.as_bytes()).unwrap();
        // Only a server that never closes it comes near this.
        stream
            .set_read_timeout(Some(std::time::Duration::from_secs(120)))
            .unwrap();
        stream
    };
    let openings = [
        "",
        "POST /tag HTTP/1.1\r\nHo",
        "GET /health HTTP/1.1\r\nHost: test\r\n\r\n",
    ];
    let silent: Vec<TcpStream> = openings.into_iter().cycle().take(40).map(connect).collect();
    for mut stream in &silent {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    assert_eq!(server.ask("/health", None).0, 200);
}

#[test]
fn a_client_that_takes_no_answer_gives_up_its_room() {
    let server = Server::start("--idle-timeout 1");
    let request = json!({"id": "x".repeat(110_000), "text": "a\n".repeat(1000)}).to_string();
    let [mut stalled, mut next] = [(); 2].map(|()| server.begin(&request));
    let mut status = [0; 12];
    for stream in [&mut stalled, &mut next] {
        stream
            .write_all(request.as_bytes())
            .and_then(|()| stream.read_exact(&mut status))
            .unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
    }
}
