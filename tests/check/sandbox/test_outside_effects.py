"""A job cannot have the JVM change real files, connect or start a process."""

import tempfile
from pathlib import Path

import pytest
from pyspark.sql import functions as F

from invaract_dagster.check.sandbox import NotCheckedError, Sandbox
from tests.support.sandboxes import silent_server

pytestmark = pytest.mark.classic

FILE_UTIL = "org.apache.hadoop.fs.FileUtil"


def assert_each_is_stopped(spark, jobs, reason):
    with Sandbox(spark) as opened, opened.job([]) as checked:
        for job in jobs:
            with pytest.raises(NotCheckedError, match=reason):
                job()
    assert len(checked.obstacles) == len(jobs)


def test_a_real_file_is_not_changed(spark, canary):
    jvm, name = spark._jvm, str(canary)
    io, files, commons = jvm.java.io, jvm.java.nio.file.Files, jvm.org.apache.commons.io.FileUtils
    temporary = tempfile.gettempdir()
    Path(temporary, "link").symlink_to(canary.parent)
    jobs = [
        lambda: io.File(name).delete(),
        lambda: io.File(f"{name}.folder").mkdirs(),
        lambda: io.File(name).renameTo(io.File(temporary, "moved")),
        lambda: io.File(temporary, "own").renameTo(io.File(name)),
        lambda: io.File(f"{temporary}/../real/canary").delete(),
        lambda: io.FileOutputStream(f"{temporary}/link/canary"),
        lambda: io.FileWriter(io.File(name)),
        lambda: io.PrintWriter(name, "UTF-8"),
        lambda: files.delete(io.File(name).toPath()),
        lambda: commons.deleteDirectory(io.File(name).getParentFile()),
        lambda: commons.writeStringToFile(io.File(name), "made up"),
        lambda: commons.copyFile(io.File(temporary, "own"), io.File(name)),
    ]
    assert_each_is_stopped(spark, jobs, "changes files outside the temporary folder")


def test_no_connection_is_opened(spark):
    jvm = spark._jvm
    with silent_server() as address:
        host, port = address.split(":")
        jobs = [
            lambda: jvm.java.net.Socket(host, int(port)),
            lambda: jvm.java.net.URL(f"http://{address}/").openStream(),
            lambda: jvm.java.net.URI(f"http://{address}/").toURL().openConnection(),
            lambda: jvm.java.net.http.HttpClient.newHttpClient(),
            lambda: jvm.java.nio.channels.SocketChannel.open(),
            lambda: jvm.javax.net.SocketFactory.getDefault().createSocket(host, int(port)),
            lambda: jvm.org.apache.http.impl.client.HttpClients.createDefault(),
        ]
        assert_each_is_stopped(spark, jobs, "opens a connection")


def test_no_process_is_started(spark, canary):
    lang = spark._jvm.java.lang
    jobs = [
        lambda: lang.ProcessBuilder(["rm", str(canary)]).start(),
        lambda: lang.Runtime.getRuntime().exec(f"rm {canary}"),
        lambda: spark.sql(f"SELECT TRANSFORM (id) USING 'rm {canary}' AS (a) FROM range(1)"),
        lambda: spark.sql(f'FROM range(1) MAP id USING "rm {canary}" AS a'),
    ]
    assert_each_is_stopped(spark, jobs, "starts a process")


def test_sql_does_not_call_such_a_class(spark, canary):
    arguments = (FILE_UTIL, "symLink", str(canary), f"{canary}.link")
    text = ", ".join(f"'{it}'" for it in arguments)
    jobs = [
        lambda: spark.sql(f"SELECT reflect({text})"),
        lambda: spark.sql(f"SELECT reflect('' || {text})"),
        lambda: spark.range(1).selectExpr("id", f"JAVA_METHOD({text})"),
        lambda: spark.range(1).where(f"reflect({text}) = '0'"),
        lambda: F.expr(f"reflect({text})"),
        lambda: F.reflect(*map(F.lit, arguments)),
        lambda: F.call_function("java_method", *map(F.lit, arguments)),
    ]
    assert_each_is_stopped(spark, jobs, "SQL calls")


def test_ordinary_uses_of_the_jvm_go_on(spark, canary):
    jvm = spark._jvm
    io, commons = jvm.java.io, jvm.org.apache.commons.io.FileUtils
    with Sandbox(spark):
        jvm.org.apache.log4j.LogManager.getLogger("job").info("started")
        assert jvm.java.net.URI("s3://lake.invalid/orders").getHost() == "lake.invalid"
        assert jvm.java.lang.System.getProperty("java.version")
        assert jvm.java.lang.StringBuilder().append("a").toString() == "a"
        assert jvm.java.util.ArrayList(["a"]).size() == 1
        io.PrintWriter(io.StringWriter()).close()
        assert jvm.java.net.URL(canary.as_uri()).openStream().read() == ord("r")
        commons.copyFile(io.File(str(canary)), own := io.File(tempfile.gettempdir(), "own"))
        assert (commons.readFileToString(own), own.delete()) == ("real data", True)
        absolute = F.reflect(F.lit("java.lang.Math"), F.lit("abs"), F.lit(-1))
        row = spark.sql("SELECT reflect('java.lang.Math', 'abs', -2) a").select("a", absolute)
        assert tuple(row.first()) == ("2", "1")
