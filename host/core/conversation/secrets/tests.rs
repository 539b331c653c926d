//! Every credential here is made up at run time, so that no scanner finds one in the source.

use super::*;
use crate::fixtures::*;

/// Returns `length` characters of `alphabet`, in an order that does not repeat soon.
fn made_up(alphabet: &str, length: usize) -> String {
    (0..length).map(|at| char::from(alphabet.as_bytes()[(at * 7 + at / alphabet.len()) % alphabet.len()])).collect()
}

fn mixed(length: usize) -> String {
    made_up(&["q7Zx2LmP", "9vKd4TbW", "8nRc5YhJ", "3sGf6EuA"].concat(), length)
}

fn hex(length: usize) -> String {
    made_up("9f8e7d6c5b4a3021", length)
}

fn pem(gap: &str) -> String {
    let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} RSA {} KEY-----", "PRIVATE"));
    [begin, mixed(64), mixed(64), mixed(21), end].join(gap)
}

fn masked(text: &str) -> String {
    let mut text = text.to_owned();
    mask(&mut text);
    text
}

/// Asserts that exactly `secret` is masked at the `{}` of `place`, both in plain text and inside a call's JSON.
#[track_caller]
fn assert_masked(place: &str, secret: &str) {
    let [text, expected] = [secret, MASK].map(|value| place.replace("{}", value));
    assert_eq!(masked(&text), expected);
    assert_eq!(masked(&json!({ "command": text }).to_string()), json!({ "command": expected }).to_string());
}

#[test]
fn a_shape_gives_a_credential_away() {
    let cases = [
        ("the bot is {} now", format!("7204918356:AA{}", mixed(33))),
        ("curl https://api.telegram.org/bot{}/getMe", format!("7204918356:AA{}", mixed(33))),
        ("Discord gave me {} today", format!("M{}.{}.{}", mixed(25), mixed(6), mixed(38))),
        ("Slack: {}", format!("xox{}-2048193756-4096281937-{}", 'b', mixed(24))),
        ("post to {}", format!("https://hooks.slack.com/{}/T04AB12CD/B05EF34GH/{}", "services", mixed(24))),
        ("post to https://discord.com/api/webhooks/{}", format!("1093847561029384756/{}", mixed(68))),
        ("https://shop.blob.example.net/a?sv=2024&sig={}", mixed(44)),
        ("use {}, then restart", format!("dop_{}_{}", "v1", hex(64))),
        ("use {}, then restart", format!("shp{}_{}", "at", hex(32))),
        ("first line\n{}", format!("sk-{}", mixed(30))),
        ("use {} there", format!("hf_{}", mixed(34))),
        ("use {} there", format!("eyJ{}.{}.{}", mixed(12), mixed(20), mixed(20))),
        ("use ({}) there", format!("S{}.{}.{}", 'G', mixed(22), mixed(43))),
        ("key: | {} next", pem(" ")),
    ];
    for (place, secret) in cases {
        assert_masked(place, &secret);
    }
    for key in [pem("\n"), pem("\r\n    "), pem("\n> "), pem("\\n"), pem("\n")[..120].into()] {
        assert_masked("{}", &key);
    }
    // The scan takes 64 bytes at a time, so a key must be found at every offset.
    for offset in 0..70 {
        assert_masked(&(" ".repeat(offset) + "{}"), &format!("sk-{}", mixed(16)));
    }
}

#[test]
fn a_name_gives_a_credential_away() {
    let cases: [(String, &[&str]); 15] = [
        (mixed(12), &["db: { password: {} }", "SMTP_PASS={}"]),
        (mixed(14), &["Server=db;User Id=sa;Password={};Encrypt=true"]),
        (mixed(16), &["mongodb+srv://app:{}@cluster0.example.net/shop"]),
        (
            mixed(20),
            &[
                "os.environ[\"API_KEY\"] = \"{}\"",
                "const apiKey: string = \"{}\";",
                "define('DB_PASSWORD', '{}');",
                "aws configure set aws_secret_access_key {}",
                "docker login -u me -p {}",
                "redis-cli -a {} ping",
                "CREATE USER a WITH PASSWORD '{}';",
                "**API key**: `{}`",
                "| password | {} |",
                "password：{}",
                "Kennwort = {}",
                "- name: DB_PASSWORD\n  value: {}",
            ],
        ),
        (
            mixed(12) + "7",
            &[
                "Passwort ist {}",
                "Mot de passe : {}",
                "contraseña: {}",
                "senha: {}",
                "Senha: {}",
                "şifre: {}",
                "пароль: {}",
                "密码是{}",
                "密钥是{}",
                "パスワードは{}",
                "APIキーは{}",
                "비밀번호는 {}",
                "curl -u me:{} x",
                "curl --user me:{} x",
                "mysql -p{} shop",
                "mysql -u root -p{} shop",
                "mariadb -p{} shop",
                "sshpass -p {} ssh",
                "send Basic {} along",
                "send Bearer {} along",
            ],
        ),
        (mixed(30), &["client_secret: \"{}\"", "token: >-\n  {}", "api_key      = {}", "deploy --token {} --force"]),
        (mixed(40), &["aws_secret_access_key   = {}", "Authorization: Bearer {}"]),
        (mixed(86) + "==", &["AccountName=shop;AccountKey={};EndpointSuffix=core.windows.net"]),
        (hex(20), &["SECRET_KEY_BASE={}"]),
        (hex(40), &["X-Api-Key: {}", "Authorization: token {}"]),
        (["insecure-k2", "$8(&m_zq_hidden!"].concat(), &["SECRET_KEY = \"{}\""]),
        (["correct", "horse"].concat(), &["PGPASSWORD={} psql"]),
        (["Pa$$", "w0rd2024"].concat(), &["my password is {}."]),
        (["Sommer", "_2024x"].concat(), &["Das Passwort ist {}"]),
        (["hunter", "2"].concat(), &["密码是 {}"]),
    ];
    for (secret, places) in cases {
        places.iter().for_each(|place| assert_masked(place, &secret));
    }
}

#[test]
fn near_misses_stay() {
    let texts = [
        "cache_key = user_profile_v2",
        "token: max_output_tokens2",
        "primary_key = customer_id_2024",
        "issue key: PAY-11870",
        "key: 550e8400-e29b-41d4-a716-446655440000",
        "idempotency_key = 4be5f07e9c41e7b0",
        "token_count = 12345678901234",
        "key = src/billing/v2/ledger.rs",
        "secret_name: prod-db-2024",
        "api_key_file = /etc/shop/key1.pem",
        "sessionKey: agent:main:slack:C04F9AB2XK1",
        "key: shop.order_view.v1:id=7f3a9c21d4e5",
        "const token = lexer.nextToken2()",
        "password: string",
        "Password: unchanged",
        "the fields password, last_login_at2 and secret 2024-09-07T12",
        "apiKey: config.openai2.apiKey",
        "the task-1234567890abcdefgh is done",
        "Bearer authentication-scheme",
        "commit 4be5f07e9c41e7b04be5f07e9c41e7b04be5f07e",
        "API_KEY = os.getenv(name)",
        "DB_PASSWORD=$FROM_VAULT",
        "MAX_TOKEN_LENGTH = 128000123",
        "mkdir -pv out",
        "the password is required",
    ];
    texts.iter().for_each(|text| assert_masked(text, ""));
}

#[test]
fn property_masking_is_idempotent_and_keeps_json_valid() {
    let (random_value, key, pem) = (mixed(20), format!(" sk-{} ", mixed(24)), pem("\n"));
    let assigned =
        ["password: ", "API_KEY=", "Bearer ", "密码是", "mysql -p"].map(|name| format!(" {name}{random_value} "));
    let mut pieces = vec!["password", "token", "secret=", "://me:", " -u me:", &random_value, &key, &pem];
    pieces.extend(assigned.iter().map(String::as_str));
    for_seeds(200, |random| {
        let text = noise(random, &pieces);
        let nested = json!({ "api_key": text, "password": random.u64(..) }).to_string();
        let json = masked(&json!({ "password": text, "body": nested, "token": random.u64(..) }).to_string());
        assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{json}");
        for once in [masked(&text), masked(&json!({ "command": text }).to_string())] {
            assert_eq!(masked(&once), once);
            assert_lacks(&once, &[key.trim(), "BEGIN RSA"]);
        }
    });
}

fn redacted(redactor: &Redactor, text: &str) -> String {
    let mut text = text.to_owned();
    redactor.redact(&mut text);
    text
}

#[test]
fn a_models_key_is_redacted_only_as_it_is_written() {
    let redactor = Redactor::of_keys(["lmstudio", "lmstudio+more", "ollama"]).unwrap();
    assert_eq!(
        redacted(&redactor, "lmstudio+more, lmstudio, LMStudio, ollama"),
        "[redacted], [redacted], LMStudio, ollama"
    );
}

#[test]
fn a_granted_header_is_redacted_in_any_spelling() {
    let redactor = Redactor::of_headers(["some/words", "some/words+more", "ollama"].map(|it| ("x-team", it))).unwrap();
    let spellings = [
        "some/words",
        "SOME/Words",
        r"some\/words",
        r"some\\u002fwords",
        "some%2Fwords",
        "some%252fwords",
        "some&#x2F;words",
        "some&#47;words",
        "some/words+more",
    ];
    for spelling in spellings {
        assert_eq!(redacted(&redactor, &format!("é {spelling}!")), "é [redacted]!");
    }
    for other in ["some words", "some/word", "ollama is down"] {
        assert_eq!(redacted(&redactor, other), other);
    }
    assert_eq!(*redactor.redact_bytes(b"\xffsome/words"), *b"\xff[redacted]");
    assert_eq!(redacted(&Redactor::of_keys([]).unwrap(), "some/words"), "some/words");
}

#[test]
fn each_part_of_a_known_header_is_redacted() {
    let headers = [("Authorization", "Bearer plum"), ("Cookie", "a=pear; b=\"lime\"; c=1"), ("X-Team", "blue")];
    let text = redacted(&Redactor::of_headers(headers).unwrap(), "Bearer plum, plum, pear, lime, 1, blue, Bearer");
    assert_eq!(text, "[redacted], [redacted], [redacted], [redacted], 1, blue, Bearer");
}
