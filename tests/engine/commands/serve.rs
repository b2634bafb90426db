use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use serde_json::{Value, json};

use super::{TRAINED, json_lines, signal};

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(options: &str) -> Server {
        let mut child = TRAINED.command(&format!("serve --model model --port 0 {options}")).spawn().unwrap();
        let first = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Server { address: first.strip_prefix("listening on http://").unwrap().into(), child }
    }

    /// A GET, or with a body a POST.
    fn ask(&self, route: &str, body: Option<&str>) -> (u16, Value) {
        let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let url = format!("http://{}{route}", self.address);
        let mut response = body.map_or_else(|| agent.get(&url).call(), |body| agent.post(&url).send(body)).unwrap();
        (response.status().as_u16(), serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap())
    }

    /// A request that holds its place in the queue: the server has asked for its body, which has not been sent.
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
    let requests: Vec<String> =
        TRAINED.text("new.txt").lines().map(|line| json!({"text": line, "n_best": 2}).to_string()).collect();
    let mut expected = json_lines(&TRAINED.pipe("tag --model model --n-best 2", requests.join("\n")).0);
    let lines: Vec<Value> =
        expected.iter_mut().map(|sentence| sentence.as_object_mut().unwrap().shift_remove("line").unwrap()).collect();
    std::thread::scope(|scope| {
        for number in (0..requests.len()).cycle().take(64) {
            let own: Vec<&Value> = expected
                .iter()
                .zip(&lines)
                .filter(|(_, line)| **line == number + 1)
                .map(|(sentence, _)| sentence)
                .collect();
            let (server, request) = (&server, &requests[number]);
            scope.spawn(move || assert_eq!(server.ask("/tag", Some(request)), (200, json!(own))));
        }
    });
}

#[test]
fn bad_requests_get_their_status_and_a_reason() {
    let server = Server::start("--max-body 300 --max-queue 1");
    let conflict =
        r#"{"text": "a", "force": [{"start": 0, "end": 1, "label": "LOC"}], "forbid": [{"start": 0, "end": 1}]}"#;
    for (body, status, reason) in [
        ("not json", 400, "must be JSON"),
        ("[]", 400, "must be JSON"),
        ("{}", 400, "there is no \"text\""),
        (r#"{"tokens": ["a", ""]}"#, 400, "token 2 is empty"),
        (r#"{"text": "a", "n_best": 101}"#, 400, "at most 100"),
        (conflict, 400, "contradict"),
        (&json!({"text": "a".repeat(300)}).to_string(), 413, "limit of 300 bytes"),
    ] {
        let (actual, answer) = server.ask("/tag", Some(body));
        assert!(actual == status && answer["error"].as_str().unwrap().contains(reason), "{body}: {actual} {answer}");
    }
    assert_eq!((server.ask("/nothing", None).0, server.ask("/tag", Some(r#"{"text": ""}"#))), (404, (200, json!([]))));
    let _waiting = server.begin("{}");
    assert_eq!((server.ask("/tag", Some("{}")).0, server.ask("/health", None).0), (503, 200));
}

#[test]
#[cfg(unix)]
fn open_requests_are_finished_at_shutdown() {
    let (mut server, body) = (Server::start(""), r#"{"text": "She moved to Karachi."}"#);
    let mut open = server.begin(body);
    signal(&server.child, "TERM");
    while TcpStream::connect(&server.address).is_ok() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let mut answer = String::new();
    open.write_all(body.as_bytes()).and_then(|()| open.read_to_string(&mut answer)).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("B-LOC"), "{answer}");
    assert!(server.child.wait().unwrap().success());
}
