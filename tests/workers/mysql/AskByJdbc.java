import java.sql.*;
import java.util.*;

/** Arguments: a JDBC URL, a query with a site and a time as parameters, and two sites. Prints tab-separated rows. */
public class AskByJdbc {
    static void print(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            List<String> values = new ArrayList<>();
            for (String column : columns) values.add(rows.getString(column));
            System.out.println(String.join("\t", values));
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.setOut(new java.io.PrintStream(System.out, true, "UTF-8"));
        for (String options : List.of("", "&useServerPrepStmts=true&useCursorFetch=true&defaultFetchSize=1")) {
            try (Connection connection = DriverManager.getConnection(arguments[0] + options)) {
                DatabaseMetaData catalog = connection.getMetaData();
                print(catalog.getCatalogs(), "TABLE_CAT");
                print(catalog.getTables("shop", null, "%", new String[] {"TABLE"}), "TABLE_NAME");
                print(catalog.getColumns("shop", null, "visits", "%"), "COLUMN_NAME", "TYPE_NAME");
                print(catalog.getPrimaryKeys("shop", null, "visits"), "COLUMN_NAME");
                print(catalog.getImportedKeys("shop", null, "visits"), "FKCOLUMN_NAME");
                print(catalog.getIndexInfo("shop", null, "visits", false, true), "COLUMN_NAME");
                PreparedStatement statement = connection.prepareStatement(arguments[1]);
                statement.setObject(2, java.time.LocalDateTime.parse("2026-02-01T00:00:00"));
                for (int site = 2; site < 4; site++) {
                    statement.setString(1, new String(Base64.getDecoder().decode(arguments[site]), "UTF-8"));
                    print(statement.executeQuery(), "site", "n", "spent");
                }
                statement = connection.prepareStatement("SELECT count(DISTINCT user) FROM visits");
                statement.executeQuery().close();
                System.out.println(statement.getWarnings().getMessage().split(":")[0]);
            }
        }
    }
}
