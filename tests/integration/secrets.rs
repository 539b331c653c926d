//! Credentials are masked, and what only looks like one is not. Each is made up here, at run time.

use crate::support::*;

const MIXED: &str = "q7Zx2LmP9vKd4TbW8nRc5YhJ3sGf6EuA";
const HEX: &str = "9f8e7d6c5b4a3021";

/// `length` characters of `alphabet`, in no order that repeats soon.
fn made_up(alphabet: &str, length: usize) -> String {
    (0..length).map(|at| char::from(alphabet.as_bytes()[(at * 7 + at / alphabet.len()) % alphabet.len()])).collect()
}

/// `texts` as a provider gets them: from a person, and inside a call's JSON.
fn as_given(texts: &[String]) -> [Vec<String>; 2] {
    let both = |text: &String| [vec![user(text)], tool("bash", json!({ "command": text }), "ok")].concat();
    let seen = Home::with(&texts.iter().flat_map(both).collect::<Vec<_>>()).witness(SESSION);
    [("user|person||", ""), ("assistant|agent||<shell ", ">")].map(|(before, after)| {
        let text = |line: &str| Some(line.strip_prefix(before)?.strip_suffix(after)?.to_owned());
        seen.messages(None).into_iter().filter_map(text).collect()
    })
}

#[test]
fn credentials_are_masked_wherever_they_stand() {
    let (mixed, hex) = (|length| made_up(MIXED, length), |length| made_up(HEX, length));
    let pem = |gap: &str| {
        let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} RSA {} KEY-----", "PRIVATE"));
        [begin, mixed(64), mixed(64), mixed(21), end].join(gap)
    };
    let cases = [
        ("the bot is {} now", format!("7204918356:AA{}", mixed(33))),
        ("curl https://api.telegram.org/bot{}/getMe", format!("7204918356:AA{}", mixed(33))),
        ("Discord gave me {} today", format!("M{}.{}.{}", mixed(25), mixed(6), mixed(38))),
        ("Slack: {}", format!("xox{}-2048193756-4096281937-{}", 'b', mixed(24))),
        ("post to {}", format!("https://hooks.slack.com/{}/T04AB12CD/B05EF34GH/{}", "services", mixed(24))),
        ("post to https://discord.com/api/webhooks/{}", format!("1093847561029384756/{}", mixed(68))),
        ("api_key      = {}", mixed(32)),
        ("aws_secret_access_key   = {}", mixed(40)),
        ("db: { password: {} }", mixed(12)),
        ("client_secret: \"{}\"", mixed(30)),
        ("os.environ[\"API_KEY\"] = \"{}\"", mixed(20)),
        ("const apiKey: string = \"{}\";", mixed(20)),
        ("define('DB_PASSWORD', '{}');", mixed(20)),
        ("aws configure set aws_secret_access_key {}", mixed(20)),
        ("docker login -u me -p {}", mixed(20)),
        ("redis-cli -a {} ping", mixed(20)),
        ("CREATE USER a WITH PASSWORD '{}';", mixed(20)),
        ("**API key**: `{}`", mixed(20)),
        ("| password | {} |", mixed(20)),
        ("password：{}", mixed(20)),
        ("Passwort ist {}", format!("{}7", mixed(12))),
        ("Mot de passe : {}", format!("{}7", mixed(12))),
        ("contraseña: {}", format!("{}7", mixed(12))),
        ("senha: {}", format!("{}7", mixed(12))),
        ("Senha: {}", format!("{}7", mixed(12))),
        ("şifre: {}", format!("{}7", mixed(12))),
        ("пароль: {}", format!("{}7", mixed(12))),
        ("密码是{}", format!("{}7", mixed(12))),
        ("密钥是{}", format!("{}7", mixed(12))),
        ("パスワードは{}", format!("{}7", mixed(12))),
        ("APIキーは{}", format!("{}7", mixed(12))),
        ("비밀번호는 {}", format!("{}7", mixed(12))),
        ("curl -u me:{} x", format!("{}7", mixed(12))),
        ("curl --user me:{} x", format!("{}7", mixed(12))),
        ("mysql -p{} shop", format!("{}7", mixed(12))),
        ("mariadb -p{} shop", format!("{}7", mixed(12))),
        ("sshpass -p {} ssh", format!("{}7", mixed(12))),
        ("send Basic {} along", format!("{}7", mixed(12))),
        ("send Bearer {} along", format!("{}7", mixed(12))),
        ("Kennwort = {}", mixed(20)),
        ("X-Api-Key: {}", hex(32)),
        ("Authorization: Bearer {}", mixed(40)),
        ("Authorization: token {}", hex(40)),
        ("deploy --token {} --force", mixed(28)),
        ("AccountName=shop;AccountKey={};EndpointSuffix=core.windows.net", mixed(86) + "=="),
        ("Server=db;User Id=sa;Password={};Encrypt=true", mixed(14)),
        ("mongodb+srv://app:{}@cluster0.example.net/shop", mixed(16)),
        ("https://shop.blob.example.net/a?sv=2024&sig={}", mixed(44)),
        ("use {}, then restart", format!("dop_{}_{}", "v1", hex(64))),
        ("use {}, then restart", format!("shp{}_{}", "at", hex(32))),
        ("use ({}) there", format!("S{}.{}.{}", 'G', mixed(22), mixed(43))),
        ("key: | {} next", pem(" ")),
    ];
    let expected: Vec<_> = cases.iter().map(|(place, _)| place.replace("{}", "[redacted]")).collect();
    assert_eq!(as_given(&cases.map(|(place, secret)| place.replace("{}", &secret))), [expected.clone(), expected]);

    let cut_off = pem("\n")[..120].to_owned();
    let on_lines = [
        pem("\n"),
        pem("\r\n    "),
        pem("\n> "),
        pem("\\n"),
        cut_off,
        format!("- name: DB_PASSWORD\n  value: {}", mixed(20)),
        format!("token: >-\n  {}", mixed(30)),
    ];
    let given = as_given(&on_lines).concat().concat();
    assert!(given.matches("[redacted]").count() == 2 * on_lines.len() && !given.contains(&mixed(10)), "{given}");
}

#[test]
fn names_and_ids_after_a_word_such_as_key_are_left_alone() {
    let text = [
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
    ]
    .map(String::from);
    assert_eq!(as_given(&text), [text.clone(), text]);
}

#[test]
fn credentials_stay_out_however_they_are_written_and_code_stays_in() {
    let written = [
        "SMTP_PASS=Zx81kLmq02Pw",
        "SECRET_KEY_BASE=9f8e7d6c5b4a39281706",
        "SECRET_KEY = \"insecure-k2$8(&m_zq_hidden!\"",
        "PGPASSWORD=correcthorse psql",
        "mysql -u root -pS3cr3tPw99 shop",
        "curl -u admin:Tr0ub4dor3x https://pay.test",
        "my password is Pa$$w0rd2024.",
        "Das Passwort ist Sommer_2024x",
        "密码是 hunter2",
    ];
    let code = [
        "API_KEY = os.getenv(name)",
        "DB_PASSWORD=$FROM_VAULT",
        "MAX_TOKEN_LENGTH = 128000123",
        "mkdir -pv out",
        "the password is required",
    ];
    let all = [&written[..], &code].concat().join("\n");
    let home = Home::with(&[vec![user(&all)], tool("bash", json!({ "command": all }), &all), turns(1..=6)].concat());
    let run = home.actor("show").run(&["compact", SESSION, "--verbose"]).ok();
    let secrets = [
        "Zx81k",
        "9f8e7d6c",
        "zq_hidden",
        "correcthorse",
        "S3cr3t",
        "Tr0ub4dor",
        "w0rd2024",
        "Sommer_2024x",
        "hunter2",
    ];
    assert_has(&run.stderr, &code);
    assert_lacks(&(run.stdout + &run.stderr), &secrets);
}

#[test]
fn credentials_reach_neither_the_provider_nor_the_summary() {
    let secrets = [&format!("sk-{}", made_up(MIXED, 30)), &made_up(HEX, 24), "s3cr3t-pa55", "tr0ub4dor-and-3"];
    let arguments = json!({ "body": json!({ "api_key": secrets[1], "note": format!("a\n{}", secrets[0]) }).to_string(), "max_tokens": 1234567890123_u64 });
    let request_text = format!(
        "Use postgres://app:{}@localhost:5432/shop, my password is {}. See commit 4be5f07e.",
        secrets[2], secrets[3]
    );
    let home = Home::with(&[turns(1..=3), vec![user(request_text)], tool("http", arguments, "ok")].concat());
    let summary = home.summary(&["--dry-run"]);
    let shown = home.actor("show").run(&["compact", SESSION, "--dry-run", "--verbose"]).ok().stderr;
    for given in [&summary, &shown] {
        assert_lacks(given, &secrets);
        assert_has(given, &["[redacted]", "4be5f07e"]);
    }
    assert_has(&shown, &["1234567890123"]);
}

#[test]
fn recall_shows_only_what_a_model_may_see() {
    let key = format!("sk-{}", made_up(MIXED, 30));
    let hidden =
        json!({ "role": "bashExecution", "command": "cat vault", "output": "private", "excludeFromContext": true });
    let home = Home::with(&[vec![user(format!("The vault opens with {key}")), hidden], turns(1..=6)].concat());
    home.summary(&[]);
    let recall = |args: &[&str]| home.run(&[&["recall", SESSION, "--json"], args].concat()).json();
    let shown = [&["vault"][..], &["--entry", "e1"], &["--entry", "e2"]].map(|args| recall(args).to_string()).concat();
    assert_has(&shown, &["opens with [redacted]", "not for models"]);
    assert_lacks(&shown, &[&key, "private", "cat vault"]);
    assert_eq!([&key[3..12], "private", "vault"].map(|query| number(&recall(&[query])["total"])), [0, 0, 1]);
}
